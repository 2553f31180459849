"""Asks the IPAM driver for a subnet inside a reader, as code in neutron-server may."""

import sys

from neutron.common import config
from neutron.ipam import driver
from neutron_lib import context as neutron_context
from neutron_lib.db import api as db_api

config_file, subnet_id = sys.argv[1:]
config.register_common_config_options()
config.init(["--config-file", config_file])
context = neutron_context.get_admin_context()
with db_api.CONTEXT_READER.using(context):
    details = driver.Pool.get_instance(None, context).get_subnet(subnet_id).get_details()
print(details.subnet_cidr, details.gateway_ip)
