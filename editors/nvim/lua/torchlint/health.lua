local M = {}

local function check_executable(program)
  if vim.fn.executable(program) == 0 then
    vim.health.error(("`%s` was not found"):format(program), {
      "Install it from a checkout: pipx install /path/to/torchlint",
      'Or name it: require("torchlint").setup({ cmd = { "/path/to/torchlint", "server" } })',
    })
  else
    vim.health.ok("The server is " .. vim.fn.exepath(program))
  end
end

local function check_clients()
  local clients = vim.lsp.get_clients({ name = "torchlint" })
  for _, client in ipairs(clients) do
    local version = client.server_info and client.server_info.version or "(starting)"
    vim.health.ok(("torchlint %s is running for %s"):format(version, client.root_dir or "single files"))
  end
  if #clients == 0 then
    vim.health.info("It is not running. If a Python file is open, see " .. vim.lsp.log.get_filename())
  end
end

function M.check()
  vim.health.start("torchlint")
  if vim.fn.has("nvim-0.11") == 0 then
    vim.health.error("torchlint needs Neovim 0.11 or later")
    return
  end
  local cmd = vim.lsp.config.torchlint.cmd
  if type(cmd) == "table" then
    check_executable(cmd[1])
  end
  if vim.lsp.is_enabled and not vim.lsp.is_enabled("torchlint") then
    vim.health.warn("It is not enabled", { 'Call require("torchlint").setup()' })
  end
  check_clients()
end

return M
