// Adds the markup that would be the same on every resource's page. Python wrote it once, as SHARED.

document.body.insertAdjacentHTML("afterbegin", SHARED.icons + (document.querySelector(".rail") ? "" : SHARED.frame));
document.querySelector("#stage:empty")?.insertAdjacentHTML("afterbegin", SHARED.stage);
