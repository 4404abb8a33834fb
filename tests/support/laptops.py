"""Two people's laptops, each with its own home folder and SSH key, on which `agent-1` works."""

from anvil_merge.api import Project
from anvil_merge.storage import device

from support.hub import Hub, Machine
from support.shell import require, run

AGENT = "agent-1"


class Laptop(Machine):
    def __init__(self, clone, patch):
        super().__init__(clone.path)
        self.patch, self.home = patch, self.path.parent / f"home-of-{self.name}"
        self.home.mkdir()
        self.email = f"{self.name}@example.com"
        self(f"git config user.name {self.name.title()} && git config user.email {self.email}")

    def __call__(self, command, code=0, stdin=None, **env):
        return super().__call__(command, code, stdin, **{"HOME": str(self.home), "ANVIL_ACTOR": AGENT} | env)

    @property
    def api(self):
        """This process is this laptop, until another one's `api` is asked for."""
        self.patch.setenv("HOME", str(self.home))
        return Project(self.root, AGENT)

    @property
    def device(self):
        return device.current(str(self.api.folder.root)).id

    def sign_commits(self, allowed_signers):
        require("ssh-keygen")
        key = self.home / "key"
        run(f"ssh-keygen -q -t ed25519 -N '' -C '' -f {key}")
        settings = {"gpg.format": "ssh", "user.signingKey": key, "commit.gpgSign": "true"}
        settings["gpg.ssh.allowedSignersFile"] = allowed_signers
        self(" && ".join(f"git config {name} {value}" for name, value in settings.items()))
        with allowed_signers.open("a") as file:
            file.write(f"{self.email} {key.with_suffix('.pub').read_text()}")


def two_laptops(folder, patch, signing=False):
    """Lena starts a project with three tasks, of which the last two share a file. Omar clones it."""
    hub = Hub(folder / "hub.git")
    lena = Laptop(hub.clone("lena"), patch)
    if signing:
        lena.sign_commits(folder / "allowed_signers")
    patch.setenv("HOME", str(lena.home))
    project = Project.init(lena.root, "demo", actor=AGENT)
    with project.batch():
        for title, files in {"one": [], "two": ["cli.py"], "three": ["cli.py"]}.items():
            project.add_task(title, files=files)
    lena.commit("start")
    lena("git push -q -u origin HEAD:main")
    omar = Laptop(hub.clone("omar"), patch)
    if signing:
        omar.sign_commits(folder / "allowed_signers")
    return lena, omar
