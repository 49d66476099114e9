"""How what format 1 stored becomes today's objects: one module for each kind of model, found by being here.

All of them are imported when an old file is opened, so each imports other packages inside its functions.
See `statewise.storage.migration`.
"""
