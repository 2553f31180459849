def empty(database, *tables):
    """Lose their rows. Name a table before those that it refers to."""
    for table in tables:
        database.run(lambda db, table=table: db.execute(table.delete()))
