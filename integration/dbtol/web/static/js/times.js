// Writes each <time> as "5 minutes ago", and keeps that true.

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const wording = new Intl.RelativeTimeFormat("en");

export function showTimes() {
  for (const time of document.querySelectorAll("time[datetime]")) {
    const seconds = (Date.now() - Date.parse(time.dateTime)) / 1000;
    const [unit, length] = UNITS.find(([, length]) => seconds >= length) ?? [];
    time.textContent = unit ? wording.format(-Math.floor(seconds / length), unit) : "just now";
  }
}

showTimes();
setInterval(showTimes, 30_000);
document.addEventListener("swapped", showTimes);
