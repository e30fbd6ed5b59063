//! A row of the comparison of agents.

use crate::markdown::{format_goal, format_ratio, format_rounded, format_row};

/// What the value of `harness` must not exceed.
#[derive(Clone, Copy)]
pub enum Goal {
    /// A share of the smallest value of another agent.
    MaxRatio(f64),
    MaxCount(f64),
}

pub struct Metric {
    pub title: String,
    /// By agent, starting with `harness`. `None` if the agent was not measured.
    pub values: Vec<Option<f64>>,
    pub goal: Goal,
}

impl Metric {
    pub fn new(title: &str, values: impl IntoIterator<Item = Option<f64>>, goal: Goal) -> Self {
        Self {
            title: title.to_owned(),
            values: values.into_iter().collect(),
            goal,
        }
    }

    /// Formats a cell for each of `agent_names`, and cells for the ratio and the goal.
    pub fn format_row(&self, agent_names: &[&str]) -> String {
        let format_value = |value: f64| match self.goal {
            Goal::MaxRatio(_) => format_rounded(value),
            Goal::MaxCount(_) => value.to_string(),
        };
        let mut cells = Vec::new();
        for value in &self.values {
            cells.push(value.map(format_value).unwrap_or_default());
        }
        cells.extend(self.format_comparison(agent_names).unwrap_or_default());
        format_row(&self.title, cells)
    }

    fn format_comparison(&self, agent_names: &[&str]) -> Option<[String; 2]> {
        let harness_value = (*self.values.first()?)?;
        let max_ratio = match self.goal {
            Goal::MaxRatio(max_ratio) => max_ratio,
            Goal::MaxCount(max_count) => {
                return Some([String::new(), format_goal(harness_value, Some(max_count))]);
            }
        };
        let peer_results = agent_names.iter().zip(&self.values).skip(1);
        let (best_name, best_value) = peer_results
            .filter_map(|(name, value)| Some((name, (*value)?)))
            .min_by(|left, right| left.1.total_cmp(&right.1))?;
        let ratio = harness_value / best_value;
        Some([
            format!("{} of {best_name}", format_ratio(ratio)),
            format_goal(ratio, Some(max_ratio)),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn row_has_ratio_to_best_measured_peer() {
        let values = [Some(1.0), Some(40.0), None, Some(4.0)];
        assert_eq!(
            Metric::new("Time", values, Goal::MaxRatio(0.5)).format_row(&["a", "b", "c", "d"]),
            "| Time | 1.0 | 40 |  | 4.0 | 0.25 of d | 0.5 met |"
        );
    }

    #[test]
    fn count_goal_ignores_peers() {
        let values = [Some(7.0), Some(0.0)];
        assert_eq!(
            Metric::new("Syncs", values, Goal::MaxCount(3.0)).format_row(&["a", "b"]),
            "| Syncs | 7 | 0 |  | 3 **missed** |"
        );
    }
}
