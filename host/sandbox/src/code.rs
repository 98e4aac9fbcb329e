//! Links a compiled component against the host, and finds its exports.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, InstancePre, Linker, ResourceType};

use crate::bindings::{about, extension, hook, provider};
use crate::cache::{Cache, Compiled};
use crate::imports::Context;
use crate::runtime::Runtime;
use crate::{CONTRACT_VERSION, Export, LoadFault, Source};

const PACKAGE: &str = "tersely:plugin/";

/// The WASI packages that the host has. They reach no files, variables or network.
const WASI: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];

/// A component that is ready to instantiate.
pub(crate) struct Code {
    pub runtime: &'static Runtime,
    pub compiled: Compiled,
    pub pre: InstancePre<Context>,
    pub about: about::GuestIndices,
    pub provider: Option<provider::GuestIndices>,
    pub hook: Option<hook::GuestIndices>,
    pub extension: Option<extension::GuestIndices>,
}

impl Code {
    pub async fn load(cache: &Cache, source: &Source) -> Result<Self, LoadFault> {
        let (cache, source) = (cache.clone(), source.clone());
        let loading = tokio::task::spawn_blocking(move || {
            let runtime = Runtime::get()?;
            Self::link(runtime, cache.compile(&runtime.engine, &source)?)
        });
        loading.await.map_err(|error| LoadFault::Invalid(error.to_string()))?
    }

    fn link(runtime: &'static Runtime, compiled: Compiled) -> Result<Self, LoadFault> {
        let component = compiled.component.clone();
        let exports = |name: &str| {
            component.get_export_index(None, format!("{PACKAGE}{name}@{CONTRACT_VERSION}").as_str()).is_some()
        };
        let link = || {
            let pre = linker(runtime, &component)?.instantiate_pre(&component)?;
            wasmtime::ensure!(exports("about"), "it does not export `{PACKAGE}about`");
            let code = Self {
                about: about::GuestIndices::new(&pre)?,
                provider: exports("provider").then(|| provider::GuestIndices::new(&pre)).transpose()?,
                hook: exports("hook").then(|| hook::GuestIndices::new(&pre)).transpose()?,
                extension: exports("extension").then(|| extension::GuestIndices::new(&pre)).transpose()?,
                runtime,
                compiled,
                pre,
            };
            wasmtime::ensure!(!code.exports().is_empty(), "it exports no provider, hook or extension");
            Ok(code)
        };
        link().map_err(|error| mismatch(&component, &error))
    }

    pub fn exports(&self) -> Vec<Export> {
        let provider = self.provider.as_ref().map(|_| Export::Provider);
        let hook = self.hook.as_ref().map(|_| Export::Hook);
        let extension = self.extension.as_ref().map(|_| Export::Extension);
        [provider, hook, extension].into_iter().flatten().collect()
    }
}

/// A component of another version runs if all that it uses is here. If not, the version is the cause to name.
fn mismatch(component: &Component, error: &wasmtime::Error) -> LoadFault {
    let (shape, engine) = (component.component_type(), component.engine());
    let names = shape.imports(engine).chain(shape.exports(engine)).map(|(name, _)| name);
    let mut versions = names.filter_map(|name| Some(name.strip_prefix(PACKAGE)?.split_once('@')?.1));
    match versions.find(|&version| version != CONTRACT_VERSION) {
        Some(version) => LoadFault::Version { version: version.into(), cause: format!("{error:#}") },
        None => LoadFault::Contract(format!("{error:#}")),
    }
}

/// Toolchains import parts of WASI, such as HTTP, that a plugin never calls. Those link, and refuse when called.
fn linker(runtime: &Runtime, component: &Component) -> wasmtime::Result<Linker<Context>> {
    let mut linker = runtime.linker.clone();
    let mut resources = Vec::new();
    for (interface, import) in component.component_type().imports(&runtime.engine) {
        let ComponentItem::ComponentInstance(instance) = import.ty else { continue };
        let package = interface.strip_prefix("wasi:").and_then(|name| name.split('/').next());
        let is_missing = package.is_some_and(|package| !WASI.contains(&package));
        let mut stubs = is_missing.then(|| linker.instance(interface)).transpose()?;
        for (name, item) in instance.exports(&runtime.engine) {
            match (item.ty, &mut stubs) {
                // A resource that was seen before belongs to another interface.
                (ComponentItem::Resource(resource), stubs) if !resources.contains(&resource) => {
                    resources.push(resource);
                    if let Some(stubs) = stubs {
                        stubs.resource(name, ResourceType::host::<()>(), |_, _| Ok(()))?;
                    }
                }
                (ComponentItem::ComponentFunc(_), Some(stubs)) => {
                    let refusal = format!("it called `{name}` of `{interface}`, which plugins are not given");
                    stubs.func_new(name, move |_, _, _, _| wasmtime::bail!("{refusal}"))?;
                }
                _ => {}
            }
        }
    }
    Ok(linker)
}
