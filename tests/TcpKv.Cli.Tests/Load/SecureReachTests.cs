namespace TcpKv.Cli.Tests.Load;

/// <summary>Every command that connects, over TLS and over Unix sockets.</summary>
public sealed class SecureReachTests : IDisposable
{
    private const string Brief = "--DurationSeconds 0.2 --Connections 4";

    private readonly TempFolder _folder = new();
    private readonly TestServer _server;
    private readonly string _trust;
    private readonly string _identity;

    public SecureReachTests()
    {
        string authority = TestAuthority.Shared.SaveRoot(_folder);
        (string certificate, string key) = TestAuthority.Save(TestAuthority.Shared.Issue("operator"), _folder, "client");
        _trust = $"--TlsCa {authority}";
        _identity = $"--TlsCertificate {certificate} --TlsKey {key}";
        _server = TestServer.Start(
            Contenders.Auto,
            [.. TestAuthority.Shared.ServerOptions(_folder), "--TlsClientCa", authority, "--CoTcpPort", $"unix:{_folder.File("socket")}", "--HeartbeatPort", "0"]);
    }

    [Theory]
    [InlineData($"load {Brief} --WarmUpSeconds 0 --Keys 100 --Pipeline 16 KV")]
    [InlineData($"load {Brief} --WarmUpSeconds 0 --Keys 4 --ValueBytes 1000000 --Protocol CoTcp SOCKET")]
    [InlineData($"load {Brief} --WarmUpSeconds 0 --Protocol Heartbeat BEAT")]
    [InlineData($"hold {Brief} KV")]
    [InlineData("set key value --Protocol CoTcp --SlidingSeconds 60 SOCKET")]
    public void A_command_works_with_a_private_authority_and_a_client_certificate(string command)
    {
        using ToolRun run = Run($"{command} {_trust} {_identity}");

        run.Expect(ExitCodes.Success);
    }

    [Theory]
    [InlineData("load KV --Tls", "is not trusted")]
    [InlineData("load KV TRUST --TlsServerName other.example", "not other.example")]
    [InlineData("load KV TRUST", "--TlsCertificate")]
    [InlineData("hold KV --Tls --Connections 1 --ConnectTimeoutSeconds 1", "is not trusted")]
    [InlineData("get key KV --Tls", "is not trusted")]
    [InlineData("touch missing --Protocol CoTcp SOCKET TRUST IDENTITY", "missing, or has expired")]
    public void A_refusal_says_why(string command, string expected)
    {
        using ToolRun run = Run(command.Replace("TRUST", _trust).Replace("IDENTITY", _identity));

        run.Expect(ExitCodes.Failure, expected);
    }

    public void Dispose()
    {
        _server.Dispose();
        _folder.Dispose();
    }

    private ToolRun Run(string command) => new(command
        .Replace(" KV", $" --Port {_server.Port()}")
        .Replace(" BEAT", $" --Port {_server.Port("Heartbeat")}")
        .Replace(" SOCKET", $" --Host unix:{_folder.File("socket")}"));
}
