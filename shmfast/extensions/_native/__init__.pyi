# One stub for each file in csrc/bindings/.
from .check import *
from .diagnosis import *
from .engines import *
from .fitting import *
from .linear import *
from .module import *
from .repair import *
from .screening import *
from .uncertainty import *
from .windows import *
