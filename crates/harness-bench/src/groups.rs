//! The benchmark cases: every subcommand, grouped by the input that it reads.

use harness_testkit::Step;
use serde_json::json;

use crate::case::Reference::{self, FileSize, FirstScale, Peer};
use crate::case::{Case, CaseGroup};
use crate::environment::BenchEnvironment;
use crate::inputs::{claude, edited_file, hansard, large_files, project, work_tree};

const FIND_SESSIONS: Reference =
    Peer(r"find .sessions -name *.json ! -name *.transcript.json -printf '%T@\n'");
const RG_STORE: Reference = Peer("rg -il zebra .sessions");
const RG_HISTORY_COMMAND: &str = "rg -il zebra ../home/.claude";
const RG_HISTORY: Reference = Peer(RG_HISTORY_COMMAND);
const CCUSAGE: Reference = Peer("ccusage claude daily --offline");
const GIT_STATUS: Reference = Peer("git status");
const GIT_DIFF: Reference = Peer("git diff");
/// The largest ratio between the times at two lengths that counts as equal.
const MAX_CONSTANT_TIME_RATIO: f64 = 1.5;

pub const GROUPS: &[CaseGroup] = &[
    LIBRARY,
    WIDE,
    STORE,
    LONG,
    CONVERSATION,
    TURNS,
    EDITS,
    FILES,
    HANSARD,
    HISTORY,
    OUTPUT,
    TREE,
    MEMORY,
];

const LIBRARY: CaseGroup = CaseGroup {
    name: "library",
    input_description: "a project with 200 skills",
    generate_input: project::write_skills,
    is_input_reusable: false,
    cases: &[
        Case::new("--version"),
        Case::new_similar("--help"),
        Case::new_similar("completions bash"),
        Case::new_similar("man"),
        Case::new_similar("skills install --dry-run"),
        Case::new_similar("trust --dry-run"),
        Case::new_similar("mcp list"),
        Case::new_similar("doctor"),
        Case::new_similar("acp"),
        Case::new("models"),
        Case::new_similar("summary"),
        Case::new_similar("tools"),
        Case::new("commands"),
        Case::new_similar("route review"),
        Case::new_similar("bootstrap hello"),
        Case::new("ask hello"),
    ],
};

const WIDE: CaseGroup = CaseGroup {
    name: "wide",
    input_description: "10,000 sessions of 20 turns, without logs",
    generate_input: project::write_many_sessions,
    is_input_reusable: true,
    cases: &[
        Case::new("sessions --limit 10").with_empty_cache(),
        Case::new("sessions --limit 10")
            .with_condition("repeated")
            .with_goal(0.6, FIND_SESSIONS),
        Case::new_similar("session-show latest").with_goal(0.6, FIND_SESSIONS),
        Case::new_similar("session-show label:x").with_goal(0.6, FIND_SESSIONS),
        Case::new_similar("session-labels"),
        Case::new_similar("session-pins"),
        Case::new_similar("session-selector-check x"),
        Case::new_similar("session-compare x latest"),
        Case::new("session-find zebra")
            .with_goal(1.5, Peer("rg -il zebra .sessions -g *.transcript.json")),
        Case::new("search zebra")
            .with_empty_cache()
            .with_peer("rg -il zebra .sessions"),
        Case::new("search zebra")
            .with_condition("repeated")
            .with_goal(1.2, RG_STORE),
        Case::new("verify --all"),
        Case::new("prune --older-than 9999d"),
        Case::new_similar("session-prune --keep 999999"),
    ],
};

const STORE: CaseGroup = CaseGroup {
    name: "store",
    input_description: "500 sessions with logs, 125 MB in all",
    generate_input: claude::import_many_sessions,
    is_input_reusable: false,
    cases: &[
        Case::new("search zebra").with_goal(1.2, RG_STORE),
        Case::new("mcp serve < search.jsonl").with_condition("`search_sessions`"),
        Case::new("ask recall --mode full")
            .with_condition("`Recall` in all sessions")
            .with_model_step(|| {
                Step::from_call("Recall", json!({"session": "all", "query": "zebra"}))
            }),
    ],
};

const LONG: CaseGroup = CaseGroup {
    name: "long",
    input_description: "one session of 100,000 turns, without a log",
    generate_input: project::write_long_session,
    is_input_reusable: false,
    cases: &[
        Case::new_similar("session-show long"),
        Case::new("transcript-show long"),
        Case::new_similar("transcript-find long login"),
        create_constant_time_case("transcript-first-turn long"),
        create_constant_time_case("transcript-last-turn long"),
        create_constant_time_case("transcript-tail long"),
        Case::new("transcript-gap-count long"),
        Case::new_similar("transcript-range long --start 500"),
        Case::new_similar("transcript-context long --turn 500"),
        Case::new_similar("transcript-turn-show long --turn 500"),
        Case::new_similar("transcript-turn-exists long --turn 500"),
        Case::new_similar("transcript-entry-count long"),
        Case::new_similar("transcript-has-entries long"),
        Case::new_similar("transcript-turn-indexes long"),
        Case::new_similar("transcript-turn-index-range long"),
        Case::new_similar("transcript-has-turn-gaps long"),
        Case::new_similar("transcript-missing-turn-indexes long"),
        Case::new_similar("transcript-missing-turn-count long"),
        Case::new_similar("transcript-turn-density long"),
        Case::new_similar("transcript-gap-ranges long"),
        Case::new_similar("transcript-largest-gap long"),
        Case::new_similar("transcript-smallest-gap long"),
        Case::new("resume long hello"),
    ],
};

const CONVERSATION: CaseGroup = CaseGroup {
    name: "conversation",
    input_description: "one conversation of 10,000 messages and 22 MB",
    generate_input: claude::write_conversation,
    is_input_reusable: false,
    cases: &[
        Case::new_similar("ask -r talk hello --context-window 999999999"),
        Case::new("replay talk --html"),
        Case::new("restore load talk"),
        Case::new("handoff talk --to pi"),
        Case::new("session-export talk"),
        Case::new("session-fork talk aside").with_setup("session-prune --keep 0"),
        Case::new("session-delete copy").with_setup("session-import copy.bundle"),
        Case::new("session-rename talk one"),
        Case::new_similar("session-retag talk two").with_setup("session-rename talk one"),
        Case::new_similar("session-unlabel talk").with_setup("session-rename talk one"),
        Case::new_similar("session-unpin talk").with_setup("session-pin talk"),
        Case::new_similar("session-pin talk").with_setup("session-unpin talk"),
        Case::new_similar("say talk hello"),
        Case::new("repair talk"),
    ],
};

const TURNS: CaseGroup = CaseGroup {
    name: "turns",
    input_description: "one session of 500 turns, each of which changes a file",
    generate_input: work_tree::run_writing_turns,
    is_input_reusable: false,
    cases: &[
        Case::new("diff latest").with_goal(5.0, GIT_DIFF),
        Case::new("rerun latest --rules-only"),
        Case::new("bisect latest -- sh -c '! grep -rqx edit-3 d0'"),
        Case::new("rewind latest --to-start --files --yes")
            .with_reset(work_tree::undo_rewind)
            .with_goal(5.0, GIT_DIFF),
    ],
};

const EDITS: CaseGroup = CaseGroup {
    name: "edits",
    input_description: "a file of 2,000 lines with 500 recorded edits, each committed",
    generate_input: edited_file::write_edited_file,
    is_input_reusable: true,
    cases: &[Case::new("blame code.txt --lines").with_goal(2.0, Peer("git blame code.txt"))],
};

const FILES: CaseGroup = CaseGroup {
    name: "files",
    input_description: "a prompt, a file and one line of a log, of 30 MB each",
    generate_input: large_files::write_large_files,
    is_input_reusable: false,
    cases: &[
        Case::new("search zebra --agent claude"),
        Case::new_similar("usage --agent claude"),
        Case::new("replay claude:0"),
        Case::new("ask --context-window 999999999 - < prompt.txt")
            .with_setup("session-prune --keep 0")
            .with_goal(3.0, FileSize("prompt.txt")),
        Case::new("ask edit --mode full")
            .with_condition("one `EditFile`")
            .with_reset(large_files::reset_edited_file)
            .with_model_step(large_files::create_edit_step)
            .with_goal(3.0, FileSize(large_files::EDITED_FILE_NAME)),
    ],
};

const HANSARD: CaseGroup = CaseGroup {
    name: "hansard",
    input_description: "200,000 hansard events",
    generate_input: hansard::write_sessions,
    is_input_reusable: true,
    cases: &[
        Case::new("verify caused --json").with_goal(0.067, Peer("hansard verify caused --json")),
        Case::new("inspect caused --json").with_goal(0.067, Peer("hansard inspect caused --json")),
        Case::new("replay caused --json").with_goal(0.067, Peer("hansard replay caused --json")),
        Case::new_similar("inspect uncaused --json"),
    ],
};

const HISTORY: CaseGroup = CaseGroup {
    name: "history",
    input_description: "a Claude Code home of 2,000 sessions and 500 MB",
    generate_input: claude::write_typical_home,
    is_input_reusable: true,
    cases: &[
        Case::new("restore list --all --limit 50").with_goal(1.0, RG_HISTORY),
        Case::new_similar("ask '/resume zebra'"),
        Case::new("search zebra")
            .with_empty_cache()
            .with_goal(2.0, RG_HISTORY),
        Case::new("search zebra")
            .with_condition("cold disk")
            .with_reset(BenchEnvironment::evict_page_cache)
            .with_peer(RG_HISTORY_COMMAND),
        Case::new_similar("search ÉLÉPHANT"),
        Case::new_similar("search --regex zebra[0-9]*"),
        Case::new("search zebra --in prompts").with_empty_cache(),
        Case::new("search zebra --in prompts")
            .with_condition("repeated")
            .with_goal(0.4, Peer("fr --json zebra")),
        Case::new("search login")
            .with_empty_cache()
            .with_goal(2.0, Peer("rg -ic login ../home/.claude")),
        Case::new("usage")
            .with_empty_cache()
            .with_goal(0.25, CCUSAGE),
        Case::new("usage")
            .with_condition("repeated after one session has grown")
            .with_reset(claude::append_turn)
            .with_goal(0.02, CCUSAGE),
        Case::new("blame a.txt"),
        Case::new("export --all"),
        // This is last, because every later listing would include the kept copies.
        Case::new("backup")
            .with_condition("with nothing changed")
            .with_setup("backup"),
    ],
};

const OUTPUT: CaseGroup = CaseGroup {
    name: "output",
    input_description: "a Claude Code home of 500 MB that is five sixths tool output",
    generate_input: claude::write_output_heavy_home,
    is_input_reusable: true,
    cases: &[Case::new("usage")
        .with_empty_cache()
        .with_goal(0.25, CCUSAGE)],
};

const TREE: CaseGroup = CaseGroup {
    name: "tree",
    input_description: "a clean checkout of 50,000 files",
    generate_input: work_tree::write_large_checkout,
    is_input_reusable: true,
    cases: &[
        create_writing_turn_case("the first writing turn")
            .with_reset(work_tree::reset_checkout)
            .with_goal(3.0, GIT_STATUS),
        create_writing_turn_case("a later one").with_goal(3.0, GIT_STATUS),
    ],
};

const MEMORY: CaseGroup = CaseGroup {
    name: "memory",
    input_description: "one session of 500 MB, in the store and in Claude Code's home",
    generate_input: claude::write_large_session,
    is_input_reusable: true,
    cases: &[
        create_bounded_memory_case("verify big"),
        create_bounded_memory_case("verify claude:big"),
        create_bounded_memory_case("inspect big"),
        create_bounded_memory_case("inspect claude:big"),
        create_bounded_memory_case("replay big"),
        create_bounded_memory_case("replay claude:big"),
        create_bounded_memory_case("export big"),
        create_bounded_memory_case("export claude:big"),
        create_bounded_memory_case("session-import claude:big --store ../imported")
            .with_reset(claude::remove_imported_store),
        create_bounded_memory_case("session-import big.bundle --store ../imported")
            .with_reset(claude::remove_imported_store),
        create_bounded_memory_case("transcript-show big"),
        create_constant_time_case("transcript-tail big"),
        create_bounded_memory_case("correct big 3 --field user_id --value '\"sam\"'"),
        create_bounded_memory_case("redact big < secret.txt").with_setup("say big swordfish"),
    ],
};

const fn create_constant_time_case(arguments: &'static str) -> Case {
    Case::new(arguments).with_goal(MAX_CONSTANT_TIME_RATIO, FirstScale)
}

const fn create_bounded_memory_case(arguments: &'static str) -> Case {
    Case::new(arguments).with_goal(1.0, Reference::MemoryLimit(64.0))
}

const fn create_writing_turn_case(condition: &'static str) -> Case {
    Case::new("ask change --mode full")
        .with_condition(condition)
        .with_model_step(|| Step::call_bash("echo more >> d0/0.txt"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment::get_program;

    #[test]
    fn every_subcommand_is_timed() {
        let timed_subcommands: Vec<_> = GROUPS
            .iter()
            .flat_map(|group| group.cases)
            .map(|case| get_program(case.arguments))
            .collect();
        for subcommand in harness_cli::build_command().get_subcommands() {
            let name = subcommand.get_name();
            assert!(timed_subcommands.contains(&name), "{name}");
        }
    }
}
