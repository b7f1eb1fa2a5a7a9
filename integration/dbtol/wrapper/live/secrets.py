"""A wrapped run's secrets. The project's code tells of some, and is read while dbt runs."""

from dbtol.dbt.artifacts.files import MANIFEST
from dbtol.dbt.artifacts.secrets_in_manifest import found_secrets
from dbtol.dbt.project.source_files import code_and_file_names, package_texts, source_texts
from dbtol.errors import ArtifactError
from dbtol.model import SecretUse
from dbtol.secrets.errors import ErrorMasker
from dbtol.secrets.node_text import NodeRedactor
from dbtol.wrapper.run_plan import RunPlan


class LiveSecrets:
    def __init__(self, plan: RunPlan) -> None:
        project, secrets = plan.project, plan.profile.secrets
        self.redactor = NodeRedactor(secrets)
        self.errors = ErrorMasker(
            lambda: [
                *code_and_file_names(project.directory, plan.options, project.effective_variables),
                *secrets.public,
                *plan.selection,
                plan.profile.target_name,
            ]
        )
        # Events keep the secrets of the target that we expected, whichever dbt takes.
        self._of_events = secrets
        self.use_plan(plan)

    def use_plan(self, plan: RunPlan) -> None:
        """Each target has secrets of its own."""
        self._plan, project = plan, plan.project
        self._has_read_packages = False
        plan.profile.secrets.read_code(source_texts(project.directory, plan.options.env, project.effective_variables))

    def read_packages(self) -> None:
        """Not before dbt has parsed the project, since v2 first installs any missing packages."""
        if not self._has_read_packages:
            self._has_read_packages = True
            for secrets in {self._of_events, self._plan.profile.secrets}:
                secrets.read_code(package_texts(self._plan.project.directory, self._plan.options))

    def in_target_folder(self) -> SecretUse:
        """Where they are, for a replay that lacks their values."""
        in_names = self._plan.profile.secret_variables_in_names
        try:
            places = found_secrets(self._plan.project.target_dir / MANIFEST, self._of_events, self.redactor.masked)
        except ArtifactError:  # dbt was killed while it wrote the manifest.
            return SecretUse(variables_in_names=in_names)
        return SecretUse(variables_in_names=in_names, places=places, is_complete=True)
