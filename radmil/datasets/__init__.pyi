from .bags import make_bags as make_bags
from .fibers import draw_fibers as draw_fibers
from .multiphoton import make_multiphoton_cohort as make_multiphoton_cohort
from .rectal import make_rectal_cohort as make_rectal_cohort
from .rings import make_ring_cohort as make_ring_cohort
from .slides import make_slide_cohort as make_slide_cohort
