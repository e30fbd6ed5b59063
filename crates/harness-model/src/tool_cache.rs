//! Retains the JSON of the last request's tools, which takes longer to compute than the rest of a
//! short request.

use std::sync::{Arc, Mutex, PoisonError};

use harness_core::{Api, ToolSpec};

use crate::profile::ProviderProfile;

/// Clones share their entry.
#[derive(Clone, Debug, Default)]
pub struct ToolCache(Arc<Mutex<Option<EncodedTools>>>);

#[derive(Debug)]
struct EncodedTools {
    api: Api,
    profile: ProviderProfile,
    tools: Vec<ToolSpec>,
    json: Arc<str>,
}

impl ToolCache {
    /// Returns the result of `encode_tools`, which must depend only on the other parameters.
    pub fn get_or_encode(
        &self,
        api: Api,
        profile: ProviderProfile,
        tools: &[ToolSpec],
        encode_tools: impl FnOnce() -> String,
    ) -> Arc<str> {
        let mut entry = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entry.take_if(|entry| entry.api != api || entry.profile != profile || entry.tools != tools);
        let entry = entry.get_or_insert_with(|| EncodedTools {
            api,
            profile,
            tools: tools.to_vec(),
            json: encode_tools().into(),
        });
        // An equal schema can be another allocation. Only a shared one compares in constant time.
        for (retained_tool, tool) in entry.tools.iter_mut().zip(tools) {
            if !Arc::ptr_eq(&retained_tool.parameters, &tool.parameters) {
                retained_tool.parameters = Arc::clone(&tool.parameters);
            }
        }
        Arc::clone(&entry.json)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_is_reused_only_for_equal_inputs() {
        let cache = ToolCache::default();
        let mut profile = ProviderProfile::new(None, Api::Chat, "model");
        let mut tools = [ToolSpec {
            name: "tool".into(),
            description: String::new(),
            parameters: json!({}).into(),
            input_grammar: None,
        }];
        let encode = |api, profile, tools: &[ToolSpec], json: &str| {
            cache
                .get_or_encode(api, profile, tools, || json.into())
                .to_string()
        };
        assert_eq!(encode(Api::Chat, profile, &tools, "1"), "1");
        assert_eq!(encode(Api::Chat, profile, &tools, "2"), "1");
        assert_eq!(encode(Api::Messages, profile, &tools, "3"), "3");
        profile.requires_basic_schemas = true;
        assert_eq!(encode(Api::Messages, profile, &tools, "4"), "4");
        tools[0].parameters = json!({"type": "object"}).into();
        assert_eq!(encode(Api::Messages, profile, &tools, "5"), "5");
    }
}
