"""Where a team's own secret rules may stand. Looking there does not load the rules."""

from anvil_merge.anvil import workspace as workspaces
from anvil_merge.storage.layout import Folder


def rule_files(folder: Folder) -> list[str]:
    """List the config files whose `secrets` section counts. They need not exist."""
    own = [source.config for source in folder.settings_folders()]
    return list(dict.fromkeys([*own, workspaces.find(folder.root).config]))
