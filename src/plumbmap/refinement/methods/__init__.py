"""Our method; `papers` has the published ones."""

from plumbmap.refinement.methods.field_method import FieldMethod
from plumbmap.refinement.methods.method import Method
from plumbmap.refinement.methods.papers.base import BaseDL
from plumbmap.refinement.methods.papers.patch import PatchDL
from plumbmap.refinement.methods.papers.ruadl import RuaDL
from plumbmap.refinement.methods.papers.self_training import SelfDL
from plumbmap.refinement.methods.papers.wssdl import WssDL

METHODS: dict[str, type[Method]] = {
    "field": FieldMethod,
    "ruadl": RuaDL,
    "wssdl": WssDL,
    "patch": PatchDL,
    "self": SelfDL,
    "none": BaseDL,
}
