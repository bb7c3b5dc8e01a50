"""The tasks, by the name that `config.task` gives."""

from jaxgan.tasks.base import Task
from jaxgan.tasks.classifier.task import ClassifierTask
from jaxgan.tasks.gan.task import GanTask
from jaxgan.tasks.language.task import LanguageTask

TASKS: dict[str, type[Task]] = {
    "gan": GanTask,
    "language": LanguageTask,
    "classifier": ClassifierTask,
}
