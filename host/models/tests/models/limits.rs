use tersely_models::OutputRoom::{Remaining, Reserved, Separate};
use tersely_models::WindowSource::{self, Catalogue, Config, Learned, Unknown};

use crate::*;

async fn window(models: &Models, name: &str) -> (Option<u32>, WindowSource) {
    let limits = models.limits(&models.target(name).unwrap()).await;
    (limits.window, limits.source)
}

#[tokio::test]
async fn f12_the_running_server_is_asked_once_for_the_window_in_use() {
    let trained = json!({ "general.context_length": 131_072 });
    for (pages, expected) in [
        (json!({ "/props": { "default_generation_settings": { "n_ctx": 4096 } } }), Some(4096)),
        (json!({ "/api/ps": { "models": [{ "name": "gpt-4o:latest", "context_length": 8192 }] } }), Some(8192)),
        (json!({ "/api/ps": { "models": [] }, "/api/show": { "parameters": "top_k 4\nnum_ctx   2048" } }), Some(2048)),
        (json!({ "/api/ps": { "models": [] }, "/api/show": { "model_info": trained } }), None),
        (
            json!({ "/v1/models": { "data": [{ "id": "x", "max_model_len": 1 }, { "id": "gpt-4o", "max_model_len": 32 }] } }),
            Some(32),
        ),
        (json!({ "/props": [1], "/v1/models": { "data": [{ "id": "gpt-4o", "context_length": 0 }] } }), None),
    ] {
        let server = Server::with_pages(pages).await;
        let models = models(&server, json!({ "baseUrl": "/v1" }));
        let expected = (expected, expected.map_or(Unknown, |_| WindowSource::Server));
        assert_eq!(tokio::join!(window(&models, "p/gpt-4o"), window(&models, "p/gpt-4o")), (expected, expected));
        assert_eq!(window(&models, "p/gpt-4o").await, expected);
        assert_eq!(server.seen().iter().filter(|seen| seen.path == "/props").count(), 1);
    }
}

#[tokio::test]
async fn f12_settings_beat_the_server_and_an_overflow_error_can_only_lower_either() {
    let server = Server::with_pages(json!({ "/props": { "default_generation_settings": { "n_ctx": 4096 } } })).await;
    let listed = json!([{ "id": "set", "contextWindow": 32_000 }, { "id": "capped", "contextTokens": 2000 }]);
    let models = models(&server, json!({ "models": listed }));
    assert_eq!(window(&models, "p/set").await, (Some(32_000), Config));
    assert!(server.seen().is_empty());
    for (name, learned, expected) in [
        ("p/set", 64_000, (Some(32_000), Config)),
        ("p/set", 8000, (Some(8000), Learned)),
        ("p/other", 8000, (Some(4096), WindowSource::Server)),
        ("p/other", 3000, (Some(3000), Learned)),
        ("p/capped", 3000, (Some(2000), Config)),
    ] {
        models.learn_window(&models.target(name).unwrap(), learned);
        assert_eq!(window(&models, name).await, expected, "{name}");
    }
}

#[tokio::test]
async fn f12_a_hosted_model_is_looked_up_with_no_call() {
    let models = configured(json!({})).unwrap();
    let dated = "anthropic/claude-haiku-4-5-20251001";
    assert_eq!(window(&models, dated).await, (Some(200_000), Catalogue));
    assert_eq!(window(&models, "openai/gpt-4o-unheard-of").await, (None, Unknown));
    models.learn_window(&models.target(dated).unwrap(), 500_000);
    assert_eq!(window(&models, dated).await, (Some(500_000), Learned));
}

#[tokio::test]
async fn a_limit_on_the_input_leaves_the_output_room_of_its_own() {
    let whole = json!({ "openai": { "models": [{ "id": "gpt-5.2", "contextWindow": 400_000 }] } });
    let models = configured(json!({ "providers": whole })).unwrap();
    for (name, window, room) in [
        ("openai/gpt-5.5", 922_000, Separate),
        ("openai/gpt-5.1", 272_000, Separate),
        ("openai/gpt-5.2", 400_000, Reserved),
        ("openai/gpt-4o", 128_000, Reserved),
        ("anthropic/claude-haiku-4-5", 200_000, Remaining),
    ] {
        let limits = models.limits(&models.target(name).unwrap()).await;
        assert_eq!((limits.window, limits.output_room), (Some(window), room), "{name}");
    }
}
