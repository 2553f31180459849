"""Runs in NetBox's own environment. Loading NetBox is slow, so the first account is made here."""

import gc
import os

workers = 4
preload_app = True
timeout = 120

# NetBox copies thousands of objects for each request; tracing them took a third of its time.
gc.set_threshold(200_000, 20, 20)


def _copy_only_the_filters_in_use():
    """Copying and validating the hundreds of others, which filter nothing, takes half the time."""
    from django_filters.filterset import BaseFilterSet

    start = BaseFilterSet.__init__

    def start_with_fewer(self, data=None, *arguments, **options):
        if data:
            self.base_filters = {k: v for k, v in self.base_filters.items() if k in data}
        start(self, data, *arguments, **options)

    BaseFilterSet.__init__ = start_with_fewer


def on_starting(server):
    from django.db import connections
    from users.models import Token, User

    if os.environ.get("NEUTRON_LSN_TEST_QUICK_NETBOX"):
        _copy_only_the_filters_in_use()
    key, secret = os.environ["FIRST_TOKEN"].removeprefix("nbt_").split(".")
    admin = User.objects.create_superuser("admin", password=os.environ["FIRST_TOKEN"])
    Token(user=admin, version=2, key=key, token=secret).save()
    connections.close_all()  # The workers must not share it.
    gc.freeze()
