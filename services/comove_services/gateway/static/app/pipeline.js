// What is known of the pipeline: its `settings`, which change only with a restart, and its `feed`.

export const pipeline = { settings: null, feed: null };

export const monitorNamed = (kind, name) => pipeline.settings[kind].find((monitor) => monitor.name === name);
export const stepsAfter = (time, steps) => time + steps * pipeline.settings.step;
export const hasReached = (time) => (pipeline.feed?.newest ?? -Infinity) >= time;
