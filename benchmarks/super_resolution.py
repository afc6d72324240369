"""The 4× GAN against bicubic interpolation, on held-out sarcoma patients' T1 MRI."""

import time

import numpy as np
import torch  # noqa: F401 (so that it is held to one thread)
from sklearn.model_selection import train_test_split

import radmil
from benchmarks.harness import options, print_table, real_data, use_one_thread
from radmil.extractors import SuperResolution


def main() -> None:
    quick = options(__doc__).quick
    use_one_thread()
    cohort = radmil.read_cohort(real_data() / "sarcoma" / "cohort.csv")
    training, held_out = train_test_split(
        cohort[:4] if quick else cohort, test_size=0.3, random_state=0
    )
    model = SuperResolution("t1", cache=False, **({"steps": 20} if quick else {}))
    start = time.process_time()
    model.fit(training)
    minutes = (time.process_time() - start) / 60
    print(f"Trained on {len(training)} patients in {minutes:.1f} CPU minutes.\n")

    gan = model.quality(held_out)
    # Without the learnt detail, what is left is bicubic made consistent with its input.
    silent = model.weights_ | {"last.weight": np.zeros_like(model.weights_["last.weight"])}
    consistent = SuperResolution("t1", weights=silent).quality(held_out)
    methods = {
        "bicubic": (gan["psnr_bicubic"], gan["ssim_bicubic"]),
        "bicubic, made consistent": (consistent["psnr"], consistent["ssim"]),
        "GAN": (gan["psnr"], gan["ssim"]),
    }
    rows = []
    for name, (psnr, ssim) in methods.items():
        wins = ((gan["psnr"] > psnr) & (gan["ssim"] > ssim)).sum()
        rows.append(
            {
                "method": name,
                "PSNR (dB)": f"{psnr.mean():.2f}",
                "SSIM": f"{ssim.mean():.3f}",
                "patients in whom the GAN wins both": f"{wins} of {len(gan)}" * (name != "GAN"),
            }
        )
    print_table(rows)


if __name__ == "__main__":
    main()
