"""From the JSON in a reply to the value that is validated: unwrapped, mended, and an answer.

A layer comes off only while the value does not fit with it on.
"""

from typing import Any

from shapecall.output import envelope
from shapecall.output.fit import ROOT, Fit
from shapecall.output.form import Form
from shapecall.output.guide import Place
from shapecall.output.mend import mend
from shapecall.output.problems import Invalid, note, problem
from shapecall.output.refs import Schema
from shapecall.output.scalars import is_small_float

_FLAWLESS = Fit(null_is_absent=False)


class Settler:
    """Settles values for one shape. A tool's `arguments` may be empty; an answer may not."""

    def __init__(self, root: Place, schema: Schema, arguments: bool) -> None:
        self.root, self.schema, self.arguments = root, schema, arguments

    def settle(self, found: Any, form: Form | None) -> tuple[Any, Fit]:
        value = found
        if form and type(found) is dict and form.wrapper in found and len(found) == 1:
            value = found[form.wrapper]
        if type(value) is dict and self._is_plain(value):
            return value, _FLAWLESS
        best = self._fitted(value, form)
        if best[1].fits:
            return best
        if value is not found and not self.root.keys.isdisjoint(found):
            bare = self._fitted(found, form)  # A field may be named like the wrapper.
            if bare[1].fits:
                return bare
        removals = []
        for inner, removal in envelope.layers(value, self.root):
            removals.append(removal)
            mended, fit = self._fitted(inner, form)
            fit.repairs[:0] = removals
            if fit.fits:
                return mended, fit
            if inner and envelope.resembles(inner, self.root):
                best = mended, fit  # Its problems say more than the wrapper's.
        return best

    def _is_plain(self, value: dict[str, Any]) -> bool:
        """A shortcut for most tool calls: just the fields, and none that needs a closer look."""
        fields = self.root.record_fields
        if not fields or value.keys() != fields.keys():
            return False
        for key, item in value.items():
            place = fields[key]
            if type(item) not in place.plain and not is_small_float(item, place):
                return False
        return True

    def _fitted(self, value: Any, form: Form | None) -> tuple[Any, Fit]:
        fit = Fit(form is not None and form.null_is_absent)
        mended = mend(value, self.root, ROOT, fit)
        if type(value) is dict:
            if "properties" in value or not self.root.keys.issuperset(value):
                self._check_foreign_keys(value, form, fit)
            elif not value and not self.arguments:
                self._refuse_empty(fit)
        elif type(value) is str and type(mended) is dict:
            # The checks above must see the object itself, so it is peeled like any other layer.
            fit.misfits += 1
            return value, fit
        return mended, fit

    def _check_foreign_keys(self, value: dict[str, Any], form: Form | None, fit: Fit) -> None:
        """Refuse objects that can pass for the shape only because it ignores unknown keys."""
        root = self.root
        if envelope.is_echo(value, root, self.schema) or (form and value == form.schema):
            raise Invalid("the reply is the schema itself; give the values that it describes")
        shares_a_name = not fit.misfits and not root.keys.isdisjoint(value)
        if shares_a_name and envelope.has_call_layout(value, root):
            # "name" may be the tool's or the answer's, so neither reading is taken.
            raise Invalid(problem((), "must give its fields directly, not as a tool call", value))
        drops_extras = any(option.drops_extras for option in root.taking[dict])
        if envelope.has_schema_layout(value, root):
            fit.fault(ROOT, 'must not put its fields under "properties"', value)
        elif drops_extras and envelope.reports_failure(value, root):
            fit.fault(ROOT, "must be an answer and not an error", value)

    def _refuse_empty(self, fit: Fit) -> None:
        options = self.root.taking[dict]
        if fit.fits and all(option.fields and not option.is_map for option in options):
            names = ", ".join(name for option in options for name in option.fields)
            fit.faults.append(note((), f"must give at least one of the fields {names}, got {{}}"))
