//! Turns a point into the system file and the options of a `run`.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use skerry_abi::cost::{Cost, Costs};
use skerry_abi::{MAX_PES, MAX_PES_PER_GROUP};
use skerry_cli::{Catalog, Description, PERSONALITY, Size};

use super::parameters::Parameters;
use super::program::{Host, Program};
use super::store::Stamp;
use super::syntax::Name;
use super::system::{Executable, System, text};
use super::template::Template;
use super::value::{Settings, Value};

/// The guest program that starts instances, releases them together and times them.
pub const STARTER: &str = "experiment";

const MIB: u64 = 1 << 20;

/// One run of a machine. Equal ones give equal output.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Boot {
    /// The text of its system file.
    pub system: String,
    pub options: Vec<String>,
    pub library_path: Option<String>,
    /// The binaries that it needs, optional or not.
    pub binaries: BTreeSet<String>,
    /// Of the host's other files that go into it.
    pub inputs: Stamp,
    pub memory_bytes: u64,
    /// How long it takes beside others, roughly.
    pub weight: u64,
}

impl Boot {
    /// The arguments of xtask, given where the system file is.
    pub fn arguments(&self, system_file: &Path) -> Result<Vec<String>> {
        let start = ["run", "--virtual-time", "--system", text(system_file)?];
        Ok(start.map(String::from).into_iter().chain(self.options.clone()).collect())
    }
}

/// A point's machine, with nothing left open.
pub struct Machine {
    kernels: usize,
    pes: usize,
    memory: Size,
    parameters: Parameters,
}

impl Machine {
    pub fn new(parameters: Parameters, system: &System, program: &Program) -> Self {
        let kernels = parameters.kernels.unwrap_or(system.machine.kernels());
        let pes = parameters.pes.or(system.machine.pes());
        let pes = pes.unwrap_or(MAX_PES_PER_GROUP.min(MAX_PES / kernels));
        let shares = parameters.instances.unwrap_or(1) + 2 * parameters.services.unwrap_or(1);
        let reserve = program.table.reserve.as_ref().map_or(0, |it| it.get_ref().0.div_ceil(MIB));
        let mebibytes = 512 + 32 * kernels as u64 + shares as u64 * (reserve + 2).max(8);
        let ample = Size(mebibytes.max(2048).saturating_mul(MIB));
        let memory = parameters.mem.or(system.machine.memory()).unwrap_or(ample);
        Self { kernels, pes, memory, parameters }
    }

    /// What results record of it.
    pub fn configuration(&self) -> impl Iterator<Item = (String, Value)> {
        let shape = [
            ("kernels".into(), Value::new(self.kernels)),
            ("pes".into(), Value::new(self.pes)),
            ("mem".into(), self.mem()),
        ];
        let cost =
            |it: Cost| (format!("cost.{}", it.name()), Value::new(self.parameters.costs[it]));
        shape.into_iter().chain(Cost::ALL.map(cost))
    }

    fn mem(&self) -> Value {
        Value::new(format!("{}M", self.memory.0 / MIB))
    }

    /// `settings` are all of the point's parameters, and its seed if it has one.
    pub fn boot(
        &self,
        settings: &Settings,
        program: &Program,
        mut system: System,
        host: &Host,
        catalog: &Catalog,
    ) -> Result<Boot> {
        let fill = |text: &Name| {
            let template = Template::parse(text).ok().expect("the file's templates were checked");
            template.fill(|name| settings[name].to_string())
        };
        let Parameters { instances, services, .. } = self.parameters;
        if let Some((reserve, instances)) = program.table.reserve.as_ref().zip(instances) {
            let shares = instances.div_ceil(services.unwrap_or(1)) as u64 + 2;
            system.reserve(Size(reserve.get_ref().0.saturating_mul(shares)));
        }
        let further = services.map(|count| system.spread(count, self.kernels)).transpose()?;

        let mut options = self.options(settings, host);
        let mut binaries = BTreeSet::new();
        let arguments = program.table.args.iter().map(fill);
        if let Some(instances) = instances {
            let mut words = vec!["run".into()];
            let mut give = |option: &str, value| words.extend([option.to_owned(), value]);
            give("--instances", instances.to_string());
            give("--services", services.unwrap_or(1).to_string());
            if let Some(further) = further.filter(|folders| !folders.is_empty()) {
                ["/tmp".into()].into_iter().chain(further).for_each(|it| give("--folder", it));
            }
            program.table.starter_options().for_each(|(option, text)| give(option, fill(text)));
            give("--", program.path.clone());
            words.extend(arguments);
            system.replace_main(&Executable::Binary(STARTER.into()), words)?;

            let (option, binary) = match &program.executable {
                Executable::Binary(name) => (format!("--with={name}"), &**name),
                Executable::Linux(file) => (format!("--linux={}", text(file)?), PERSONALITY),
            };
            options.push(option);
            binaries.insert(binary.to_owned());
        } else {
            system.replace_main(&program.executable, arguments.collect())?;
        }

        let description = Description { path: "its system".into(), text: system.text() };
        let (kernels, pes, mem) = (self.kernels, self.pes, self.memory.0);
        let shape = toml::from_str(&format!("kernels = {kernels}\npes = {pes}\nmem = {mem}"))?;
        let plan = description.plan(shape, catalog)?;
        if let Some(instances) = instances {
            // The starter has a deputy in each group.
            let (here, others) = (instances.div_ceil(kernels), plan.fullest_group().1.len() + 1);
            ensure!(
                here + others <= pes,
                "a group has {pes} PEs, and needs {here} for instances and {others} for the system"
            );
        }
        binaries.extend(catalog.values().filter(|it| plan.starts(it)).map(|it| it.to_string()));
        Ok(Boot {
            system: description.text,
            options,
            library_path: host.library_path.clone(),
            binaries,
            inputs: program.inputs.clone(),
            memory_bytes: self.memory.0,
            weight: (4 + kernels + services.unwrap_or(1) + 2 * instances.unwrap_or(0)) as u64,
        })
    }

    fn options(&self, settings: &Settings, host: &Host) -> Vec<String> {
        let Self { kernels, pes, parameters: Parameters { costs, .. }, .. } = self;
        let mut options = vec![
            format!("--kernels={kernels}"),
            format!("--pes={pes}"),
            format!("--mem={}", self.mem()),
        ];
        options.extend(settings.get("seed").map(|seed| format!("--seed={seed}")));
        let changed = Cost::ALL.into_iter().filter(|&cost| costs[cost] != Costs::default()[cost]);
        options.extend(changed.map(|cost| format!("--cost={}={}", cost.name(), costs[cost])));
        options.extend(host.add.iter().map(|addition| format!("--add={addition}")));
        options
    }
}
