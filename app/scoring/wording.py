"""A model's outcome in plain words, for the page and the report."""

from pydantic import BaseModel, Field

from app.records.words import truth, word_key
from app.scoring.manifest import Manifest


class Wording(BaseModel):
    positives: str = Field(description="As in “reach 66% of subscribers”.")
    event: str = Field(description="As in “chance of subscribing”.")


_BY_TASK = {
    "bank": Wording(positives="subscribers", event="subscribing"),
    "churn": Wording(positives="churners", event="churning"),
    "repurchase": Wording(positives="repeat buyers", event="buying again"),
}


def wording_of(manifest: Manifest) -> Wording:
    """The task's own words fit only a plain yes: a churn model may predict `Stayed`."""
    outcome = manifest.outcome
    if manifest.log or truth(word_key(outcome.positive)):
        return _BY_TASK[manifest.task]
    event = f"“{outcome.column} = {outcome.positive}”"
    return Wording(positives=f"{event} cases", event=event)
