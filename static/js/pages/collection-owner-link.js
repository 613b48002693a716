/** Moves the secret of an owner's link from the address, which a class may see, into the form that sends it. */

const field = document.getElementById("secret");

if (field instanceof HTMLInputElement) field.value = location.hash.slice(1);
history.replaceState(null, "", location.pathname);

export {};
