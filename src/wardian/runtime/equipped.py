"""An agent that takes up only the runs whose models can be opened here. Any other would fail, and so be lost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from wardian.core.failures import UsageError
from wardian.models.providers import Models
from wardian.runtime.app import App


@dataclass(frozen=True, kw_only=True)
class Equipped(App):
    opens: Callable[[str], bool]

    def has_model(self, name: str) -> bool:
        return super().has_model(name) and (name in [model.name for model in self.models] or self.opens(name))


def opener(providers: Models) -> Callable[[str], bool]:
    @cache
    def opens(model: str) -> bool:
        try:
            return bool(providers.open(model))
        except UsageError:
            return False

    return opens
