"""From the contents of a model file to the case model that wrote it."""

from kdml._cases.base import CaseModel, install
from kdml._cases.classifier import KDMLClassifier
from kdml._cases.model import model_file
from kdml._cases.regressor import KDMLRegressor
from kdml._core.archive import Arrays, Header, unpack_parameters
from kdml._table.labels import unpack_value


def restore(header: Header, arrays: Arrays) -> CaseModel:
    """Build the case model that an archive holds."""
    estimator = KDMLRegressor if header.get("estimator") == "KDMLRegressor" else KDMLClassifier
    model = estimator(**unpack_parameters(header["parameters"], unpack_value))
    install(model, model_file.unpack(header, arrays))
    model.metadata_ = header["metadata"]
    return model
