using System.Net;
using System.Text;
using CsCheck;
using Smtp;
using TcpKv.Engine;
using TcpKv.Engine.Testing;

namespace TcpKv.Examples.Tests;

public sealed class SmtpTests : IDisposable
{
    private const string Envelope = "EHLO test\r\nMAIL FROM:<a@example.org>\r\nRCPT TO:<b@example.org>\r\nDATA\r\n";
    private const string Headers = "Return-Path: <a@example.org>\r\nDelivered-To: <b@example.org>\r\n";

    private readonly TempFolder _folder = new();

    private string Messages => _folder.File("messages");

    public void Dispose() => _folder.Dispose();

    [SkippableFact]
    public void Curl_delivers_a_message_after_STARTTLS()
    {
        string curl = Programs.Require("curl", "curl");
        (string certificate, string key) = TestAuthority.Save(TestAuthority.Shared.Localhost, _folder, "server");
        using ServerProcess server = Example.Start(
            "Smtp", Contenders.Auto, "--Folder", Messages, "--TcpServer:Ports:SMTP:Tls:Certificate", certificate, "--TcpServer:Ports:SMTP:Tls:Key", key);
        string message = "Subject: dots\r\n\r\n" + string.Concat(Enumerable.Range(0, 50_000).Select(line => line % 100 == 0 ? ".\r\n" : $"line {line}\r\n"));
        File.WriteAllText(_folder.File("message"), message);

        ProgramRun.Succeed(
            curl, "--silent", "--show-error", "--noproxy", "*", "--ssl-reqd", "--cacert", TestAuthority.Shared.SaveRoot(_folder),
            $"smtp://{IPAddress.Loopback}:{server.Port("SMTP")}", "--mail-from", "a@example.org", "--mail-rcpt", "b@example.org",
            "--upload-file", _folder.File("message"));

        Assert.Equal(Headers + message, File.ReadAllText(Assert.Single(Directory.GetFiles(Messages, "*.eml"))));
    }

    [Theory]
    [InlineData(".\r\n", "\r\n")]
    [InlineData("..\r\n.\r\n", ".\r\n")]
    [InlineData("a\n.\nb\n.\r\nQUIT\r\n.\r\n", "a\n.\nb\n.\r\nQUIT\r\n")]
    public async Task A_message_ends_only_at_a_dot_between_whole_line_breaks(string sent, string saved)
    {
        string replies = await Connect().ReceiveTextAsync(Envelope + sent + "NOOP\r\n");

        Assert.Matches("354 .*\r\n250 Saved as .*\r\n250 OK\r\n$", replies);
        Assert.Equal(Headers + saved, File.ReadAllText(Assert.Single(Directory.GetFiles(Messages))));
    }

    [Fact]
    public async Task A_message_that_is_too_long_or_cut_off_leaves_no_file()
    {
        Assert.EndsWith("552 Too long\r\n", await Connect().ReceiveTextAsync(Envelope + new string('x', 101) + "\r\n.\r\n"));

        TestConnection cut = Connect();
        await cut.ReceiveTextAsync(Envelope + "half");
        cut.Reset();
        await cut.TakeOutputAsync();

        Assert.Empty(Directory.GetFiles(Messages));
        Assert.Null(cut.Failure);
    }

    [Fact]
    public async Task What_was_said_before_STARTTLS_is_forgotten()
    {
        var connection = new TestConnection(new SmtpHandler(new Spool(Messages, 100)), new() { DeferTls = true }, tls: new());

        Assert.EndsWith("220 Go ahead\r\n", await connection.ReceiveTextAsync("EHLO test\r\nMAIL FROM:<a@example.org>\r\nSTARTTLS\r\n"));

        Assert.StartsWith("503", await connection.ReceiveTextAsync("RCPT TO:<b@example.org>\r\n"));
        Assert.DoesNotContain("STARTTLS", await connection.ReceiveTextAsync("EHLO test\r\n"));
    }

    [Fact]
    public async Task A_drain_lets_a_mail_finish_and_then_answers_421()
    {
        TestConnection sending = Connect(), idle = Connect();
        sending.ReceiveText("EHLO test\r\nMAIL FROM:<a@example.org>\r\n");
        idle.TakeOutput();

        Assert.Equal("421 localhost Closing\r\n"u8, idle.Drain());
        Assert.Empty(sending.Drain());

        string replies = await sending.ReceiveTextAsync("RCPT TO:<b@example.org>\r\nDATA\r\nhi\r\n.\r\nMAIL FROM:<a@example.org>\r\n");
        Assert.Matches("^250 OK\r\n354 .*\r\n250 Saved as .*\r\n421 localhost Closing\r\n$", replies);
        Assert.True(sending.HasEnded && idle.HasEnded);
    }

    [Fact]
    public async Task Twenty_restarts_under_load_cut_no_mail_that_had_begun()
    {
        const int Clients = 6;
        string[] models = [.. Contenders.Production];
        int accepted = 0;
        for (int restart = 0; restart < 20; restart++)
        {
            await using var server = new TcpServer(new() { Model = Enum.Parse<IoModel>(models[restart % models.Length]), DrainTimeoutSeconds = 60 });
            Listener port = server.Listen(0, () => new SmtpHandler(new Spool(Messages, 100)));
            server.Start();
            using var begun = new CountdownEvent(Clients);
            Task<int>[] clients = [.. Enumerable.Range(0, Clients).Select(number => Task.Factory.StartNew(
                () => SendUntilRefused(port.EndPoint, begun, isSlow: number == 0 ? () => server.IsAccepting : () => false), TaskCreationOptions.LongRunning))];
            Assert.True(begun.Wait(Wait.Limit));

            await server.StopAsync();

            accepted += (await Task.WhenAll(clients)).Sum();
        }

        Assert.Equal(accepted, Directory.GetFiles(Messages, "*.eml").Length);
    }

    [Fact]
    public void Leading_dots_are_removed_however_the_message_is_cut() =>
        Gen.Select(Gen.String[Gen.Char["\r\n.a"], 0, 60], Gen.Int[1, 5]).Sample((text, cut) =>
        {
            using var saved = new MemoryStream();
            using var remover = new DotRemover(saved);
            foreach (byte[] chunk in Encoding.ASCII.GetBytes(text).Chunk(cut)) remover.WriteAsync(chunk).AsTask().Wait();

            Assert.Equal(("\r\n" + text).Replace("\r\n.", "\r\n")[2..], Encoding.ASCII.GetString(saved.ToArray()));
        }, seed: "0000000000000", iter: 500, threads: 1);

    /// <summary>Sends mail after mail. One whose sender was accepted must be accepted whole. Returns how many were.</summary>
    private static int SendUntilRefused(EndPoint server, CountdownEvent begun, Func<bool> isSlow)
    {
        using var peer = new Peer(server);
        string Ask(string line)
        {
            peer.Send(line + "\r\n");
            return peer.ReceiveLine()[..3];
        }
        peer.ReceiveLine();
        Ask("HELO test");
        for (int count = 0; ; count++)
        {
            string answer = Ask("MAIL FROM:<a@example.org>");
            if (answer == "421") return count;
            if (count == 0) begun.Signal();

            Wait.Until(() => !isSlow(), "the stop");
            Assert.Equal(["250", "250", "354", "250"], [answer, Ask("RCPT TO:<b@example.org>"), Ask("DATA"), Ask("hello\r\n.")]);
        }
    }

    private TestConnection Connect() => new(new SmtpHandler(new Spool(Messages, maxMessageBytes: 100)));
}
