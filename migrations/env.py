from alembic import context

# The caller holds the connection, the transaction and the lock.
context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
