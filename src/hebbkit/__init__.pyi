from . import io as io
from . import memory as memory
from . import plot as plot
from .io.model_file import load as load
from .io.model_file import save as save
from .memory.associators import AutoAssociator as AutoAssociator
from .memory.associators import HeteroAssociator as HeteroAssociator
from .memory.bam import BAM as BAM
from .memory.cam import CAM as CAM
from .memory.continuous import ContinuousHopfield as ContinuousHopfield
from .memory.hopfield import Hopfield as Hopfield
from .memory.modern import ModernHopfield as ModernHopfield
from .tracing.recall import trace_recall as trace_recall

__version__: str
