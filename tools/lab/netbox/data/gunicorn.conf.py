"""Runs in NetBox's own environment. Loading NetBox is slow, so the first account is made here."""

import gc
import os

workers = 4
preload_app = True
timeout = 120

# NetBox copies thousands of objects for each request; tracing them took a third of its time.
gc.set_threshold(200_000, 20, 20)


def on_starting(server):
    from django.db import connections
    from users.models import Token, User

    key, secret = os.environ["FIRST_TOKEN"].removeprefix("nbt_").split(".")
    admin = User.objects.create_superuser("admin", password=os.environ["FIRST_TOKEN"])
    Token(user=admin, version=2, key=key, token=secret).save()
    connections.close_all()  # The workers must not share it.
    gc.freeze()
