"""The groups of options that commands share. A field is a flag, and the class's docstring holds its help."""

from statewise.cli.options.modelling import Modelling
from statewise.cli.options.output import Output
from statewise.cli.options.reading import Files, ModelFile, Reading

MODELLING, OUTPUT, READING = Modelling(), Output(), Reading()  # each group with no flag given

__all__ = ["MODELLING", "OUTPUT", "READING", "Files", "ModelFile", "Modelling", "Output", "Reading"]
