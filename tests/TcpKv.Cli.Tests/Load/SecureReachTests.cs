namespace TcpKv.Cli.Tests.Load;

/// <summary>Every command that connects, over TLS and over Unix sockets.</summary>
public sealed class SecureReachTests(SecureReachTests.SecureServer shared) : IClassFixture<SecureReachTests.SecureServer>
{
    private const string Brief = "--DurationSeconds 0.05 --Connections 4";

    [Theory]
    [InlineData($"load {Brief} --WarmUpSeconds 0 --Keys 100 --Pipeline 16 KV")]
    [InlineData($"load {Brief} --WarmUpSeconds 0 --Keys 4 --ValueBytes 1000000 --Protocol CoTcp SOCKET")]
    [InlineData($"load {Brief} --WarmUpSeconds 0 --Protocol Heartbeat BEAT")]
    [InlineData($"hold {Brief} --Rate 200 KV")]
    [InlineData("set key value --Protocol CoTcp --SlidingSeconds 60 SOCKET")]
    public void A_command_works_with_a_private_authority_and_a_client_certificate(string command)
    {
        using ToolRun run = Run($"{command} TRUST IDENTITY");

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
        using ToolRun run = Run(command);

        run.Expect(ExitCodes.Failure, expected);
    }

    private ToolRun Run(string command) => new(shared.Flags.Aggregate(command, (line, flag) => line.Replace($" {flag.Key}", $" {flag.Value}")));

    public sealed class SecureServer : IDisposable
    {
        private readonly TempFolder _folder = new();
        private readonly TestServer _server;

        public SecureServer()
        {
            string authority = TestAuthority.Shared.SaveRoot(_folder);
            (string certificate, string key) = TestAuthority.Save(TestAuthority.Shared.Issue("operator"), _folder, "client");
            _server = TestServer.Start(
                Contenders.Auto,
                [.. TestAuthority.Shared.ServerOptions(_folder), "--TlsClientCa", authority, "--CoTcpPort", $"unix:{_folder.File("socket")}", "--HeartbeatPort", "0"]);
            Flags = new()
            {
                ["TRUST"] = $"--TlsCa {authority}",
                ["IDENTITY"] = $"--TlsCertificate {certificate} --TlsKey {key}",
                ["KV"] = $"--Port {_server.Port()}",
                ["BEAT"] = $"--Port {_server.Port("Heartbeat")}",
                ["SOCKET"] = $"--Host unix:{_folder.File("socket")}",
            };
        }

        /// <summary>What the words in capitals stand for in a test's command line.</summary>
        public Dictionary<string, string> Flags { get; }

        public void Dispose()
        {
            _server.Dispose();
            _folder.Dispose();
        }
    }
}
