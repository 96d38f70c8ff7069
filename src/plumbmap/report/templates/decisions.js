// The decisions: kept by the browser under the run's identity, and saved as the table that `plumbmap review` reads.
const STORAGE_KEY = `plumbmap decisions ${data.run}`;
const WORDS = ["accept", "reject"];
const decisions = [...features.decision];
const placeOfNumber = new Map(features.number.map((number, feature) => [number, feature]));
let isKept = true;

// What an earlier review has put back or left as edited is settled.
const isSettled = feature => ["reject", "edited"].includes(features.decision[feature]);
const decided = () => features.number.map((number, feature) => [number, decisions[feature]])
  .filter(([, word]) => WORDS.includes(word)).sort((a, b) => a[0] - b[0]);

function setDecision(feature, word) {
  if (feature !== undefined && !isSettled(feature)) decisions[feature] = word || features.decision[feature];
}

function restoreDecisions() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? [];
    features.decision.forEach((word, feature) => decisions[feature] = word);
    for (const [number, word] of stored) setDecision(placeOfNumber.get(number), word);
  } catch {
    isKept = false;
  }
}

function storeDecisions() {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(decided()));
  } catch {
    isKept = false;
  }
}

function saveDecisions() {
  const lines = ["feature,decision,run", ...decided().map(entry => [...entry, data.run].join())];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([lines.join("\n") + "\n"], { type: "text/csv" }));
  link.download = "decisions.csv";
  link.click();
}

// Add the decisions of a saved table. Returns what is wrong with it, if anything is.
function loadDecisions(text) {
  const [header, ...rows] = text.trim().toLowerCase().split(/\r?\n/)
    .map(line => line.split(/[,;\t]/).map(cell => cell.replaceAll('"', "").trim()));
  const [number, word, run] = ["feature", "decision", "run"].map(name => header.indexOf(name));
  if (number < 0 || word < 0) return "That file has no columns feature and decision.";
  if (rows.some(row => row[run] && row[run] !== data.run)) return "That file was saved from another run's report.";
  const wrong = rows.find(row => row[word] && !(placeOfNumber.has(+row[number]) && WORDS.includes(row[word])));
  if (wrong) return `That file has the line "${wrong}", which is no decision on a feature here.`;
  for (const row of rows) if (row[word]) setDecision(placeOfNumber.get(+row[number]), row[word]);
}

addEventListener("beforeunload", event => isKept || !decided().length || event.preventDefault());
