//! JavaScript and TypeScript: esbuild makes one module, and componentize-qjs snapshots QuickJS with it loaded.

use anyhow::Result;

use super::project::{BUILD, EXPORTS, OUTPUT, Project, SDK, WIT, WORLD, run};
use crate::plugin::embedded;

pub fn build(project: &Project) -> Result<()> {
    let mut componentize = project.tool(&["componentize-qjs"])?;
    let mut esbuild = project.tool(&["esbuild"])?;
    let mut node = project.tool(&["node"])?;

    let entry = format!("{BUILD}/entry.mjs");
    let source = project.entry;
    embedded::write(
        &project.path(&entry),
        format!("export * from '../sdk/src/component.js';\nexport {{ default as plugin }} from '../../{source}';\n"),
    )?;
    esbuild.args([&entry, "--bundle", "--format=esm", "--platform=neutral", "--main-fields=module,main"]);
    esbuild.args(["--target=es2023", "--loader:.md=text", "--sourcemap", "--log-level=warning"]);
    run(esbuild.arg(format!("--alias:tersely-sdk=./{SDK}/src/index.js")).arg(format!("--outfile={BUILD}/bundle.mjs")))?;

    run(node.current_dir(project.path(BUILD)).args(["--enable-source-maps", "../sdk/src/link.js"]))?;
    project.write_world(project.read(EXPORTS)?.split_whitespace())?;

    componentize.args(["--wit", WIT, "--world", WORLD, "--sync", "--module-root", BUILD, "--output", OUTPUT]);
    run(componentize.arg("--js").arg(format!("{BUILD}/main.mjs"))).map(drop)
}
