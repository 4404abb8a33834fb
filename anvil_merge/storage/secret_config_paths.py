"""Where a team's own secret rules may stand. Looking there does not load the rules."""

import os

from anvil_merge.anvil import workspace as workspaces
from anvil_merge.storage.layout import Folder


def rule_files(folder: Folder) -> list[str]:
    """List the config files whose `secrets` section counts. They need not exist."""
    own = [source.config for source in folder.settings_folders()]
    anvils = filter(os.path.exists, [workspaces.find(folder.root).config])  # HOME may be closed, as in a sandbox
    return list(dict.fromkeys([*own, *anvils]))
