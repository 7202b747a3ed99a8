using System.Diagnostics;
using System.Net;
using System.Net.Sockets;
using System.Text;
using Spectre.Console;
using TcpKv.Cli.Keys;
using TcpKv.Client;

namespace TcpKv.Cli.Tests.Keys;

public sealed class KeyCommandTests : IDisposable
{
    private readonly TestServer _server = TestServer.Start(Testing.Contenders.EventLoop, "--CoTcpPort", "0");
    private readonly TempFolder _folder = new();

    private string[] Kv => ["--Port", $"{_server.Port()}"];

    private string[] CoTcp => ["--Protocol", "cotcp", "--Port", $"{_server.Port("CoTCP")}"];

    public void Dispose()
    {
        _server.Dispose();
        _folder.Dispose();
    }

    [Theory]
    [InlineData("k", "plain")]
    [InlineData("ключ", "two words, é and [markup]")]
    [InlineData("a:b=c", "{\"json\": 1}")]
    [InlineData("\"quoted\"", "\"quoted\"")]
    [InlineData(" spaced ", " line\nbreak ")]
    [InlineData("", "")]
    [InlineData("--", "-k", "-5")]
    [InlineData("k", "--", "--Port")]
    [InlineData("--", "-", "-----BEGIN a=b")]
    public async Task Words_are_stored_exactly_as_given(params string[] words)
    {
        string[] keyAndValue = [.. words.Where(word => word != "--")];

        Assert.Equal((0, ""), await RunAsync(["set", .. CoTcp, .. words]));

        using var client = new CoTcpClient($"{_server.EndPoint("CoTCP")}");
        Assert.Equal(keyAndValue[1], await client.GetStringAsync(keyAndValue[0]));
    }

    [Fact]
    public async Task A_large_file_goes_in_comes_back_and_is_deleted()
    {
        byte[] value = Noise(1 << 20);
        await File.WriteAllBytesAsync(_folder.File("in"), value);

        Assert.Equal((0, ""), await RunAsync(["set", "k", "--Input", _folder.File("in"), .. CoTcp]));
        Assert.Equal((0, ""), await RunAsync(["get", "k", "--Output", _folder.File("out"), .. CoTcp]));
        Assert.Equal(value, await File.ReadAllBytesAsync(_folder.File("out")));

        Assert.Equal((0, ""), await RunAsync(["delete", "k", .. CoTcp]));
        await FailsAsync(1, "missing", ["delete", "k", .. CoTcp]);
    }

    [Fact]
    public async Task Standard_streams_carry_bytes_unchanged()
    {
        byte[] value = [0xEF, 0xBB, 0xBF, 13, 10, 0, .. Noise(249)];

        Assert.Empty(await PipeAsync(value, ["set", "k", .. Kv]));
        Assert.Equal(value, await PipeAsync([], ["get", "k", .. Kv]));
    }

    [Fact]
    public async Task A_missing_key_fails_and_leaves_the_output_file_alone()
    {
        await File.WriteAllTextAsync(_folder.File("out"), "precious");

        await FailsAsync(1, "missing", ["get", "k", "--Output", _folder.File("out"), .. Kv]);
        await FailsAsync(1, "missing", ["get", "k", "--Output", _folder.File("out"), .. CoTcp]);

        Assert.Equal("precious", await File.ReadAllTextAsync(_folder.File("out")));
    }

    [Fact]
    public async Task What_KV_cannot_do_points_to_CoTCP()
    {
        string large = new('v', 256);
        await RunAsync(["set", "k", large, .. CoTcp]);

        await FailsAsync(2, "--Protocol CoTcp", ["delete", "k", .. Kv]);
        await FailsAsync(2, "--Protocol CoTcp", ["set", "k", large, .. Kv]);
        await FailsAsync(1, "--Protocol CoTcp", ["get", "k", .. Kv]);
    }

    [Fact]
    public async Task Several_hosts_share_the_keys_as_the_client_library_does()
    {
        using var second = TestServer.Start(Testing.Contenders.EventLoop);
        string hosts = $"a={_server.EndPoint()},b={second.EndPoint()}";
        using var client = new KvClient(hosts);
        string[] keys = [.. Enumerable.Range(0, 20).Select(index => $"key{index}").DistinctBy(client.ServerFor)];

        foreach (string key in keys)
            await RunAsync(["set", key, key, "--Host", hosts]);

        Assert.Equal(2, keys.Length);
        Assert.Equal(keys, await Task.WhenAll(keys.Select(key => client.GetStringAsync(key))));
    }

    [Theory]
    [InlineData("KEY", "get")]
    [InlineData("more", "get", "k", "more")]
    [InlineData("standard input", "set", "k", "-")]
    [InlineData("--TimeoutSeconds", "get", "k", "--TimeoutSeconds", "0")]
    [InlineData("--Protocol", "get", "k", "--Protocol", "Ingest")]
    [InlineData("--Host", "get", "k", "--Host", "not a host")]
    [InlineData("not both", "set", "k", "v", "--Input", "file")]
    [InlineData("directory", "set", "k", "--Input", ".")]
    public Task A_wrong_command_line_is_named(string cause, params string[] words) => FailsAsync(2, cause, [words[0], .. Kv, .. words[1..]]);

    [Fact]
    public async Task Other_mistakes_get_one_line_that_names_the_cause()
    {
        using var closed = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        closed.Bind(new IPEndPoint(IPAddress.Loopback, 0));

        await FailsAsync(1, $"Can't connect to {closed.LocalEndPoint}", ["get", "k", "--Host", $"{closed.LocalEndPoint}"]);
        await FailsAsync(1, "nowhere", ["set", "k", "--Input", _folder.File("nowhere"), .. Kv]);
        await FailsAsync(1, "CoTCP port?", ["get", "k", "--Protocol", "CoTcp", .. Kv]);
        await FailsAsync(1, "MaxValueBytes", ["set", "k", new string('v', (1 << 20) + 1), .. CoTcp]);
        await FailsAsync(2, "--CoTcpPort", ["get", "k", "--Protocol", "CoTcp"]);
        await FailsAsync(2, "this one has 256", ["get", new string('k', 256), .. Kv]);
    }

    [Fact]
    public void A_terminal_is_sent_only_text()
    {
        Assert.Equal("é\tb\nc\n", GetCommand.ForTerminal(Encoding.UTF8.GetBytes("é\tb\r\nc")));
        Assert.Throws<CliException>(() => GetCommand.ForTerminal("\e[2J"u8.ToArray()));
        Assert.Throws<CliException>(() => GetCommand.ForTerminal([0xFF]));
    }

    private static byte[] Noise(int length)
    {
        byte[] bytes = new byte[length];
        new Random(1).NextBytes(bytes);
        return bytes;
    }

    private static async Task<(int Status, string Error)> RunAsync(string[] args)
    {
        using var error = new StringWriter();
        IAnsiConsole console = AnsiConsole.Create(new AnsiConsoleSettings { Out = new AnsiConsoleOutput(error) });
        return (await Tool.RunAsync(args, console, error, CancellationToken.None), error.ToString().Trim());
    }

    private static async Task FailsAsync(int expectedStatus, string cause, string[] args)
    {
        (int status, string error) = await RunAsync(args);
        Assert.Contains(cause, error);
        Assert.DoesNotContain('\n', error);
        Assert.Equal(expectedStatus, status);
    }

    private static async Task<byte[]> PipeAsync(byte[] input, string[] args)
    {
        using Process tool = Process.Start(
            new ProcessStartInfo("dotnet", [typeof(Tool).Assembly.Location, .. args]) { RedirectStandardInput = true, RedirectStandardOutput = true })!;
        await using (Stream stdin = tool.StandardInput.BaseStream)
            await stdin.WriteAsync(input);

        using var output = new MemoryStream();
        await tool.StandardOutput.BaseStream.CopyToAsync(output).WaitAsync(Wait.Limit);
        await tool.WaitForExitAsync();
        Assert.Equal(0, tool.ExitCode);
        return output.ToArray();
    }
}
