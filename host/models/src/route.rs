//! How a proxy's client reaches its model, beyond the provider's address. Tersely's own calls go the same way.

use http::HeaderMap;

use crate::address::{API_VERSION, DEPLOYMENTS};

/// Chooses among the workspaces that one Anthropic credential can act on.
const WORKSPACE_HEADER: &str = "anthropic-workspace-id";

#[derive(Debug, Clone, Default)]
pub struct Route {
    /// Azure's path, which may name a deployment, with its `api-version`.
    pub(crate) path_and_query: Option<String>,
    pub(crate) headers: HeaderMap,
}

impl Route {
    /// From a client's request. The rest of its query may hold a key, and is left behind.
    pub fn of(path_and_query: &str, headers: &HeaderMap) -> Self {
        let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
        let version = query.split('&').find(|pair| pair.split('=').next() == Some(API_VERSION));
        let mut route = Self { path_and_query: version.map(|version| format!("{path}?{version}")), ..Self::default() };
        if let Some(workspace) = headers.get(WORKSPACE_HEADER) {
            route.headers.insert(WORKSPACE_HEADER, workspace.clone());
        }
        route
    }

    /// The deployment that the path names. Azure then needs no `model` in the body.
    pub fn deployment(&self) -> Option<&str> {
        self.path_and_query.as_ref()?.split_once(DEPLOYMENTS)?.1.split('/').next()
    }

    /// The same way, to the deployment that is named after another model.
    pub(crate) fn to_model(&self, id: &str) -> Self {
        let segment = |name: &str| format!("{DEPLOYMENTS}{name}/");
        let moved = self.path_and_query.as_ref().map(|path| match self.deployment() {
            Some(name) => path.replacen(&segment(name), &segment(id), 1),
            None => path.clone(),
        });
        Self { path_and_query: moved, headers: self.headers.clone() }
    }
}
