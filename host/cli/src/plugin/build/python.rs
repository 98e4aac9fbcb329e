//! Python: componentize-py snapshots an interpreter that has imported the plugin.

use anyhow::Result;

use super::project::{EXPORTS, OUTPUT, Project, SDK, WIT, WORLD, run};

pub fn build(project: &Project) -> Result<()> {
    let mut componentize = project.tool(&["componentize-py"])?;

    // A native import finds the exports, and shows a mistake at once rather than after the slow step.
    let mut python = project.tool(&["python3", "python"])?;
    run(python.env("PYTHONPATH", SDK).args(["-B", "-m", "tersely_sdk._probe", EXPORTS]))?;
    project.write_world(project.read(EXPORTS)?.split_whitespace())?;

    if project.path(".venv").is_dir() {
        componentize.env("VIRTUAL_ENV", project.path(".venv"));
    }
    componentize.args(["--wit-path", WIT, "--world", WORLD, "componentize", "tersely_sdk._component"]);
    run(componentize.args(["--python-path", ".", "--python-path", SDK, "--output", OUTPUT])).map(drop)
}
