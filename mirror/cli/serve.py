"""`mirror serve` runs the proxy and its other processes."""

import argparse
from functools import partial

import uvloop

from mirror.cli.settings import config_file, settings_for
from mirror.supervisor import systemd
from mirror.supervisor.children import USUAL_MODULES
from mirror.supervisor.configuration import ConfigurationSource
from mirror.supervisor.spares import fork_spares
from mirror.supervisor.supervisor import Supervisor


def run(arguments: argparse.Namespace) -> int:
    inherited = systemd.inherited_sockets()
    notifier = systemd.SystemdNotifier()
    spares = fork_spares(USUAL_MODULES)  # after systemd's variables have left the environment, and before a key is read
    addresses = {table: systemd.address_of(sock) for table, sock in inherited.items()}
    source = ConfigurationSource(partial(settings_for, arguments), config_file(arguments), addresses)
    uvloop.run(Supervisor(source, inherited, notifier, spares).run())
    return 0
