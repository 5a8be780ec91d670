//! The state of the one account: its commands, its streams and its history.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::budget::StreamBudget;
use super::dispatch::Dispatcher;
use super::{Command, Ids, Line, Plan, Refusal, Request, Settings, Stats};
use crate::{Frame, SseStream, uuid};

const PROJECT: &str = "b0000000-0000-4000-8000-000000000002";

#[derive(Debug)]
pub(super) struct Account {
    pub(super) settings: Settings,
    pub(super) script: VecDeque<Plan>,
    pub(super) stream_refusals: VecDeque<Refusal>,
    pub(super) started: Instant,
    pub(super) stats: Stats,
    pub(super) commands: Vec<Queued>,
    /// The commands of each key, oldest first: a forgotten key can have several.
    pub(super) by_key: HashMap<String, Vec<usize>>,
    /// The keys of the commands before this one are forgotten.
    pub(super) first_remembered: usize,
    pub(super) command_requests: Vec<Request>,
    pub(super) stream_requests: Vec<Request>,
    pub(super) dispatcher: Dispatcher,
    pub(super) stream_budget: StreamBudget,
    rng: fastrand::Rng,
    streams: Vec<SseStream>,
    frames: u64,
}

#[derive(Debug)]
pub(super) struct Queued {
    pub(super) record: Command,
    /// The latest settlement as it is written, so that a repeat has the same `id:`.
    pub(super) frame: Option<String>,
}

/// A settlement, with the fields in the order of Mapier's example.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Settlement<'a> {
    command_id: &'a str,
    logical_action_id: &'a str,
    status: &'a str,
    error_code: Option<&'a str>,
    conversation_id: Option<&'a str>,
    r#type: &'a str,
    message_id: Option<&'a str>,
    external_id: (),
    name_photo: (),
    project_id: &'a str,
    environment: &'a str,
    failure_class: (),
}

impl Account {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(settings.seed),
            settings,
            script: VecDeque::new(),
            stream_refusals: VecDeque::new(),
            started: Instant::now(),
            stats: Stats::default(),
            commands: Vec::new(),
            by_key: HashMap::new(),
            first_remembered: 0,
            command_requests: Vec::new(),
            stream_requests: Vec::new(),
            dispatcher: Dispatcher::default(),
            stream_budget: StreamBudget::default(),
            streams: Vec::new(),
            frames: 0,
        }
    }

    pub(super) fn configure(&mut self, change: impl FnOnce(&mut Settings)) {
        // What was due before the change happens under the old settings.
        self.settle_due();
        let seed = self.settings.seed;
        change(&mut self.settings);
        if self.settings.seed != seed {
            self.rng = fastrand::Rng::with_seed(self.settings.seed);
        }
        if self.settings.line == Line::Away {
            self.streams().iter().for_each(SseStream::end);
        }
        self.dispatcher.handle_configured(self.started.elapsed());
    }

    /// Settles the commands whose time has come. Returns when to call it again.
    pub(super) fn settle_due(&mut self) -> Option<Instant> {
        let now = self.started.elapsed();
        while let Some((index, plan)) = self.dispatcher.take_due(now, &self.settings) {
            self.settle(index, &plan);
        }
        let next = self.dispatcher.next_due(&self.settings)?;
        self.started.checked_add(next)
    }

    /// The plan for the next POST: from the script, or else `refuse_commands`, or else drawn from
    /// the mix.
    pub(super) fn next_plan(&mut self) -> Plan {
        let planned = self.script.pop_front();
        if let Some(plan) = planned.or(self.settings.refuse_commands.map(Plan::refuse)) {
            return plan;
        }
        let mix = &self.settings.mix;
        let total: u64 = mix.iter().map(|(weight, _)| u64::from(*weight)).sum();
        let draw = self.rng.u64(..total.max(1));
        let mut cumulative_weight = 0;
        let drawn = mix.iter().find(|(weight, _)| {
            cumulative_weight += u64::from(*weight);
            draw < cumulative_weight
        });
        drawn.map(|(_, plan)| plan.clone()).unwrap_or_default()
    }

    pub(super) fn latest(&self, key: &str) -> Option<usize> {
        self.by_key.get(key)?.last().copied()
    }

    /// Queues a command, and returns its index in `commands`.
    pub(super) fn queue(&mut self, key: &str, kind: &str, body: &str, json: &Value) -> usize {
        let index = self.commands.len();
        let record = Command {
            key: key.to_owned(),
            command_id: uuid(),
            kind: kind.to_owned(),
            body: body.to_owned(),
            conversation: json["target"]["conversationId"].as_str().map(Into::into),
            text: json["payload"]["text"].as_str().map(Into::into),
            status: None,
            sent: false,
        };
        self.commands.push(Queued {
            record,
            frame: None,
        });
        self.by_key.entry(key.to_owned()).or_default().push(index);
        self.stats.queued += 1;
        index
    }

    pub(super) fn settle(&mut self, index: usize, plan: &Plan) {
        let status = plan.status.as_str();
        let (usual_effect, usual_code) = match status {
            "succeeded" => (true, None),
            "failed" => (false, Some("invalid_target")),
            "cancelled" => (false, Some("operator_cancelled")),
            "expired" => (false, None),
            "ambiguous" => (self.rng.bool(), Some("outbound_echo_unconfirmed")),
            _ => (self.rng.bool(), None),
        };
        let command = &mut self.commands[index].record;
        let earlier = command.status.replace(status.to_owned());
        self.stats.settled += usize::from(earlier.is_none());
        if status == "expired" && earlier.as_deref() != Some(status) {
            self.stats.expired += 1;
        }
        // A message that was sent stays sent, whatever a later status says.
        if plan.took_effect.unwrap_or(usual_effect) && !command.sent {
            command.sent = true;
            self.stats.sent += 1;
        }

        let new_id_for = |kind| (status == "succeeded" && command.kind == kind).then(uuid);
        let (message_id, new_group) = (new_id_for("message.send"), new_id_for("group.create"));
        let data = to_json(&Settlement {
            command_id: &command.command_id,
            logical_action_id: &command.key,
            status,
            error_code: plan.error_code.as_deref().or(usual_code),
            conversation_id: new_group.as_deref().or(command.conversation.as_deref()),
            r#type: &command.kind,
            message_id: message_id.as_deref(),
            external_id: (),
            name_photo: (),
            project_id: PROJECT,
            environment: "sandbox",
            failure_class: (),
        });
        let frame = self.frame("command", &data);
        if !plan.lose_frame {
            self.broadcast(frame.as_bytes());
        }
        self.commands[index].frame = Some(frame);
        if let Some(message_id) = message_id.filter(|_| self.settings.receipts) {
            let receipt = json!({ "messageId": message_id, "stamp": "delivered" });
            self.emit("receipt", &receipt.to_string());
        }
    }

    /// Broadcasts an inbound message, and returns its `externalId`.
    pub(super) fn inbound(&mut self, conversation: &str, text: &str) -> String {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Message<'a> {
            external_id: &'a str,
            conversation_id: &'a str,
            text: &'a str,
        }
        let external_id = uuid();
        let data = to_json(&Message {
            external_id: &external_id,
            conversation_id: conversation,
            text,
        });
        self.stats.inbound += 1;
        self.emit("message", &data);
        external_id
    }

    pub(super) fn emit(&mut self, name: &str, data: &str) {
        let frame = self.frame(name, data);
        self.broadcast(frame.as_bytes());
    }

    fn frame(&mut self, name: &str, data: &str) -> String {
        self.frames += 1;
        let has_id = match self.settings.ids {
            Ids::All => true,
            Ids::Some => self.frames % 2 == 1,
            Ids::None => false,
        };
        let id = has_id.then(uuid);
        Frame::new(data).name(name).id(id.as_deref()).to_string()
    }

    pub(super) fn broadcast(&mut self, bytes: &[u8]) {
        for stream in self.streams() {
            stream.send_raw(bytes);
        }
    }

    /// The open streams, oldest first.
    pub(super) fn streams(&mut self) -> &[SseStream] {
        for closed in self.streams.extract_if(.., |stream| !stream.is_open()) {
            self.stats.slow_readers_cut += usize::from(closed.overflowed());
        }
        self.stats.streams_open = self.streams.len();
        &self.streams
    }

    pub(super) fn add_stream(&mut self, stream: SseStream) {
        self.stats.streams_opened += 1;
        self.streams.push(stream);
    }
}

fn to_json(frame: &impl Serialize) -> String {
    serde_json::to_string(frame).expect("a struct of strings is valid JSON")
}
