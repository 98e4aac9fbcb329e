//! `/mcp` and `/mcp/{key}`: recall for other agents, over MCP's streamable HTTP.
//!
//! The session is fixed by the address or by the request that led to the call. No tool takes one, so
//! a model cannot choose another.
//! Nothing is kept between calls: a client goes on across a restart of the daemon.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tersely_engine::SessionKey;
use tersely_engine::recall::RecallTool;
use tersely_formats::harness::request::CallSource;
use tersely_gateway::Token;
use tersely_gateway::proxy::AgentRecall;

use crate::error::Result;
use crate::extract::Key;
use crate::guard;

#[derive(Clone)]
struct Server {
    recall: AgentRecall,
    key: Option<SessionKey>,
}

pub(crate) async fn for_any_caller(State(recall): State<AgentRecall>, request: Request) -> Response {
    serve(Server { recall, key: None }, request).await
}

pub(crate) async fn for_session(
    State(recall): State<AgentRecall>,
    State(token): State<Token>,
    Key(key): Key,
    request: Request,
) -> Result<Response> {
    let shown = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let shown = shown.and_then(|value| value.split_whitespace().next_back()).unwrap_or_default();
    if !token.opens_recall(&key, shown) && !token.is_shown(request.headers()) {
        return Err(guard::unauthorized("Authorization: Bearer"));
    }
    Ok(serve(Server { recall, key: Some(key) }, request).await)
}

async fn serve(server: Server, request: Request) -> Response {
    // `guard::admit` has checked Host and Origin, against the daemon's own settings.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().disable_allowed_origins();
    let config = config.with_legacy_session_mode(false).with_json_response(true);
    let service =
        StreamableHttpService::new(move || Ok(server.clone()), Arc::new(NeverSessionManager::default()), config);
    service.handle(request).await.into_response()
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("tersely", env!("CARGO_PKG_VERSION")))
            .with_instructions(RecallTool::PURPOSE)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        let declare = |tool: RecallTool| {
            let tool = tool.declaration();
            Tool::new(tool.name, tool.description, rmcp::model::object(tool.parameters))
                .with_annotations(ToolAnnotations::new().read_only(true).open_world(false))
        };
        Ok(ListToolsResult::with_all_items(RecallTool::ALL.map(declare).into()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let tool = RecallTool::ALL.into_iter().find(|tool| tool.declaration().name == call.name);
        let tool = tool.ok_or_else(|| ErrorData::invalid_params("the tools are `search` and `expand`", None))?;
        let arguments = Value::from(call.arguments.unwrap_or_default());
        let recall = self.recall.for_call(self.key.as_ref(), CallSource::of(&context.meta), &arguments);
        let answer = async { recall.await?.answer(tool, &arguments, None).await };
        Ok(match answer.await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]).into(),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into(),
        })
    }
}
