"""Alembic runs this with the connection that `daozhang.ledger.migrate` hands it."""

from alembic import context

from daozhang.ledger.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
with context.begin_transaction():
    context.run_migrations()
