"""The options of the IPAM driver `netbox`. The sample file reads them without pynetbox."""

from oslo_config import cfg

from ...conf.spellings import Groups, Options

NETBOX: Options = [
    cfg.StrOpt("url", help="The address of NetBox, such as https://netbox.example.com."),
    cfg.StrOpt("token", secret=True, help="An API token that may write, as nbt_KEY.SECRET."),
    cfg.StrOpt("ca_file", help="The authorities that vouch for NetBox, if not the usual ones."),
    cfg.BoolOpt("insecure", default=False, help="Accept any certificate from NetBox."),
    cfg.IntOpt(
        "timeout",
        default=10,
        min=1,
        max=600,
        help="Seconds to wait for a reply. A request that times out is sent once more.",
    ),
    cfg.StrOpt(
        "deployment_id",
        default="default",
        help="Names this cloud in its tag and its VRFs: up to 30 small letters, digits and single "
        "underscores. Never change it. Clouds are told apart by a generated id, so several may "
        "have the same one.",
    ),
    cfg.ListOpt(
        "only_subnet_pools",
        default=[],
        help="Send the subnets of these subnet pools, by id, to NetBox. If any only_* option is "
        "set, new subnets that match none of them stay with lsn_sql.",
    ),
    cfg.ListOpt(
        "only_address_scopes",
        default=[],
        help="Send the subnets of these address scopes, by id, to NetBox.",
    ),
    cfg.ListOpt(
        "only_networks",
        default=[],
        help="Send the subnets of these networks, by id, to NetBox. The word 'external' stands "
        "for the networks that are external for every project.",
    ),
    cfg.StrOpt(
        "default_vrf",
        default="global",
        help="The name of the VRF for an administrator's external, flat and VLAN networks, and for "
        "what an only_* option names by id. 'global' is the global table.",
    ),
    cfg.DictOpt(
        "vrfs",
        default={},
        help="Existing VRFs for networks, subnet pools and address scopes, as ID:NAME pairs. "
        "'global' is the global table.",
    ),
    cfg.DictOpt(
        "tenants",
        default={},
        help="NetBox's tenants for projects, as PROJECT_ID:TENANT pairs, by slug or name. Other "
        "projects get the tenant whose field 'Projects' names them, or else the prefix's.",
    ),
    cfg.ListOpt(
        "dns_domains",
        default=[],
        help="A port's DNS name is recorded only if it lies under one of these domains. Tenants "
        "choose such names, and other tools may publish them.",
    ),
    cfg.DictOpt(
        "vlan_groups",
        default={},
        help="NetBox's VLAN groups for physical networks, as PHYSICAL_NETWORK:GROUP pairs, by slug "
        "or name. The prefix of a VLAN network is linked to the group's VLAN with that id.",
    ),
    cfg.DictOpt(
        "custom_fields",
        default={},
        help="Values for your own custom fields on new records, as NAME:VALUE pairs. A required "
        "field without a default needs one. Give an object by its id, and separate several "
        "choices or objects with semicolons.",
    ),
]


def list_opts() -> Groups:
    return [("netbox", NETBOX)]
