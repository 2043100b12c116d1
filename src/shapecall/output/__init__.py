"""From a user's type to a schema, and from a model's text back to a value of that type.

`shape` takes a reply through the steps: `reading` finds its JSON, `settle` unwraps it, `mend` fits
it to the `guide` (made from a schema, or from a type's `outline`), and `validators` judge it.
`strict` goes the other way, from a schema to the form that a provider takes.
"""
