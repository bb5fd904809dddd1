//! A function to count inside, as the places at which its calls begin and end.

use pmu_plan::ProbeSite;

/// The code of a function in one place. A function may have several, as when two programs have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionBody {
    /// Its first instruction.
    pub entry: ProbeSite,
    /// The kernel emulates that instruction when it is probed, so no counter sees it.
    pub is_entry_emulated: bool,
    /// The instructions by which it returns. With `None`, a return probe finds the end of each call by
    /// replacing its return address, which an exception must then never pass.
    pub exits: Option<Vec<ProbeSite>>,
}

/// A function for [`Setup::functions`](crate::Setup::functions). The crate pmu-profile finds them by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// What its place in the readings is called.
    pub name: String,
    /// Its code.
    pub bodies: Vec<FunctionBody>,
    /// Some of its calls are known to have been inlined, and so have no probe.
    pub is_partly_inlined: bool,
}
