"""The triangles of classic marching cubes, with vertices at the middles of edges.

Areas and volumes depend on how each polygon is cut into triangles, so the cuts are the ones
that PyRadiomics makes.
"""

import itertools

CORNERS = tuple(itertools.product((0, 1), repeat=3))
"""The (z, y, x) of the corner that each bit of a pattern stands for."""

_ROUND_THE_FACES = (0, 1, 3, 2, 4, 5, 7, 6)  # the table's order of corners
_EDGES = (
    *((at, (at + 1) % 4) for at in range(4)),
    *((at + 4, (at + 1) % 4 + 4) for at in range(4)),
    *((at, at + 4) for at in range(4)),
)
# A word a case, a hexadecimal digit an edge, three edges a triangle.
_CASES = """
- 083 019 183198 12a 08312a 0292a9 2832a88a9 23b 08b0b2 01923b 19b1b28b9 13a3ba 08a0a18ba 0393b99ba
8a98ba 478 043347 019478 147173194 12a478 04312a347 0292a9478 2732972a9479 23b478 04224b47b
01923b478 19229b47b4b9 13a3ba478 04114b1ba47b 0393b94789ba 47b4b99ba 495 083495 015054 153358485
12a495 08312a495 0242542a5 2532a5348354 23b495 08b0b2495 01505423b 15225828b485 13a3ba495
08a0a14958ba 03b0540b55ba 48558a8ba 579789 093357395 017078157 157173 12a579789 09312a357395
0282582a5578 2532a5357 23b579789 09227b297579 01815717823b 15717b1b2 13a3ba579789 05707b0950a10ba
03b0570780a50ba 57b5ba 5a6 0835a6 0195a6 1831985a6 126165 083126165 026069596 258265283598 23b5a6
08b0b25a6 01923b5a6 19b1b25a68b9 1353653b6 05108b0b55b6 0360590653b6 59669b8b9 4785a6 0433475a6
0194785a6 1471731945a6 126165478 043126165347 026069478596 269293397479596 23b4785a6 04224b47b5a6
01923b4785a6 19229b47b4b95a6 1353653b6478 04b0b11b547b5b6 0360590653b6478 47959669b7b9 49a4a6
08349a4a6 01a0640a6 1681831a6486 124149264 083124149264 024264 248264283 23b49a4a6 08b0b249a4a6
01a0640a623b 14816418b1a61b2 1393693b6496 08114916418b1b6 0360643b6 48668b 67a78a89a 07309a0a767a
0181781a767a 1731a767a 126168189678 093129269397679 026067078 267273 23b67a78a89a 07209727b67a79a
0181781a723b67a 16717b1a61b2 1361693b6678689 09167b 03b0670780b6 67b
"""


def triangles(pattern: int) -> list[list[list[float]]]:
    """The pattern's triangles, each as three (z, y, x) points in the unit cube."""
    case = sum((pattern >> corner & 1) << at for at, corner in enumerate(_ROUND_THE_FACES))
    # As in PyRadiomics, the upper half of the cases is the lower half turned inside out.
    edges = _CASES.split()[min(case, 255 - case)].strip("-")[:: 1 if case < 128 else -1]
    points = []
    for edge in edges:
        start, end = (CORNERS[_ROUND_THE_FACES[at]] for at in _EDGES[int(edge, 16)])
        points.append([(one + other) / 2 for one, other in zip(start, end, strict=True)])
    return [points[at : at + 3] for at in range(0, len(points), 3)]
