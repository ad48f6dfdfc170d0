import { defineConfig } from "vite";

export default defineConfig({
  base: "./", // so that it works behind a proxy that adds a prefix
  build: {
    outDir: "dist/page",
    assetsInlineLimit: 0, // the page's policy allows no data: URL
    cssTarget: ["chrome123", "firefox120", "safari17.5"], // the first with light-dark()
    license: { fileName: "licenses.txt" },
  },
});
