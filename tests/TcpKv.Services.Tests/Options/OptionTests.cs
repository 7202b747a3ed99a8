using System.Collections;
using System.Text;
using TcpKv.Engine;
using TcpKv.Services.Hosting;
using TcpKv.Services.Options;

namespace TcpKv.Services.Tests;

public sealed class OptionTests : IDisposable
{
    private readonly TempFolder _folder = new();

    public void Dispose() => _folder.Dispose();

    [Fact]
    public void Defaults_turn_on_only_the_kv_port_on_loopback()
    {
        ServerOptions options = Parse([]);

        Assert.Equal((7000, "127.0.0.1", IoModel.Auto), (options.Port.Port!.Value, options.Engine.Address, options.Engine.Model));
        Assert.All([options.CoTcpPort.Port, options.IngestPort.Port, options.HeartbeatPort.Port, options.AdminPort], port => Assert.Null(port));
    }

    [Fact]
    public void Command_line_beats_variables_which_beat_the_file()
    {
        string file = Save("""{ "Port": 1, "Backlog": 1, "MaxDevices": 1 }""", Encoding.UTF8);

        ServerOptions options = Parse(["--port=3"], new() { ["TCPKV_Port"] = "2", ["TCPKV_BACKLOG"] = "2", ["TCPKV_Config"] = file });

        Assert.Equal((3, 2, 1), (options.Port.Port!.Value, options.Engine.Backlog, options.MaxDevices));
    }

    [Fact]
    public void Last_of_a_repeated_option_counts_under_either_name()
    {
        ServerOptions options = Parse(["--Port", "1", "--SocketPooling", "true", "--PORT", "2", "--SocketPolling", "False"]);

        Assert.Equal((2, false), (options.Port.Port!.Value, options.Engine.SocketPooling));
    }

    [Fact]
    public void Every_option_shows_the_value_that_it_was_given()
    {
        string[] candidates = ["77", "true", "false", "::1", "BusyPoll", "RoundRobin", "Lru", "Debug", "Json", "IngestPort"];
        foreach (Option option in OptionTable.All)
        {
            var options = new ServerOptions();
            string?[] before = [.. OptionTable.All.Select(other => other.Show(options))];
            string value = candidates.First(text => text != option.Show(options) && option.TrySet(options, text));

            Assert.Equal(value, option.Show(options));
            Assert.Equal([option], OptionTable.All.Where((other, index) => other.Show(options) != before[index]));
        }
    }

    [Fact]
    public void Reference_page_gives_every_option_as_help_does()
    {
        string page = File.ReadAllText(Path.Combine(AppContext.BaseDirectory, "options.md"));

        Assert.All(OptionTable.All, option => Assert.Contains($"| `{option.Name}` | {option.Default} | {option.Meaning}", page));
    }

    [Theory]
    [InlineData("--MaxConections 5", "Did you mean MaxConnections?")]
    [InlineData("--MaxConnections -1", "MaxConnections on the command line must be a whole number from 1")]
    [InlineData("--MaxConnections --Port 1", "--MaxConnections needs a value")]
    [InlineData("--Port 1 2", "Unexpected argument '2'")]
    [InlineData("--Port 70000", "from 0 to 65535")]
    [InlineData("--Model 2", "one of Auto, ThreadPerConnection")]
    [InlineData("--Model Kestrel", "BusyPoll, not 'Kestrel'")]
    [InlineData("--Model MultiLoop --InlineCompletions maybe", "true or false")]
    [InlineData("--IdleTimeoutSeconds NaN", "IdleTimeoutSeconds")]
    [InlineData("--IdleTimeoutSeconds 0,5", "such as 30 or 0.5")]
    [InlineData("--Address 7000", "an IP address")]
    [InlineData("--Address [::1]:80", "with no port")]
    [InlineData("--Port \u001b[2J", @"'\u001b[2J'")]
    public void Mistake_is_named(string commandLine, string message) =>
        Assert.Contains(message, Assert.Throws<OptionException>(() => Parse(commandLine.Split(' '))).Message);

    [Fact]
    public void Option_that_the_model_ignores_has_no_effect() =>
        Assert.False(Parse(["--InlineCompletions", "true", "--Model", "MultiLoop"]).Engine.InlineCompletions);

    [Fact]
    public void Misspelt_variable_is_refused() =>
        Assert.Contains("TCPKV_MaxConections", Assert.Throws<OptionException>(() => Parse([], new() { ["TCPKV_MaxConections"] = "5" })).Message);

    [Fact]
    public void Variables_that_kubernetes_injects_are_passed_over()
    {
        var variables = new Hashtable { ["TCPKV_PORT"] = "tcp://10.0.0.1:7000", ["TCPKV_SERVICE_HOST"] = "10.0.0.1" };

        var parsed = ParsedOptions.Parse([], variables, ServerEdition.Standard);

        Assert.Equal(7000, parsed.Options.Port.Port!.Value);
        Assert.Equal(["TCPKV_PORT", "TCPKV_SERVICE_HOST"], parsed.ForeignVariables);
    }

    [Theory]
    [InlineData("utf-8")]
    [InlineData("utf-16")]
    [InlineData("utf-16BE")]
    public void File_loads_as_editors_save_it(string encoding)
    {
        string file = Save("// ports\r\n{\r\n\t\"port\": \"81\", /* é */\r\n\t\"IngestLog\": \"journée.log\",\r\n}\r\n", Encoding.GetEncoding(encoding));

        ServerOptions options = Parse(["--Config", file]);

        Assert.Equal((81, "journée.log"), (options.Port.Port!.Value, options.IngestLog));
    }

    [Theory]
    [InlineData("", "it is empty")]
    [InlineData("[]", "one JSON object")]
    [InlineData("{\n\"Port\": 1\n\"Loops\": 2 }", "line 3")]
    [InlineData("{ \"TcpKv\": { \"Port\": 1 } }", "must be flat")]
    [InlineData("{ \"Prot\": 1 }", "Unknown option 'Prot'")]
    [InlineData("{ \"Config\": \"other.json\" }", "can't name another")]
    [InlineData("{ \"IngestLog\": \"C:\\temp\\new.log\" }", "each backslash twice")]
    [InlineData("{ \"IngestLog\": \"journée.log\" }", "isn't UTF-8")]
    public void Bad_file_is_named_with_the_cause(string text, string cause)
    {
        string file = Save(text, Encoding.Latin1);

        string message = Assert.Throws<OptionException>(() => Parse(["--Config", file])).Message;

        Assert.Contains(file, message);
        Assert.Contains(cause, message);
    }

    private static ServerOptions Parse(string[] arguments, Hashtable? variables = null) =>
        ParsedOptions.Parse(arguments, variables ?? [], ServerEdition.Standard).Options;

    private string Save(string text, Encoding encoding)
    {
        string file = _folder.File("server.json");
        File.WriteAllText(file, text, encoding);
        return file;
    }
}
