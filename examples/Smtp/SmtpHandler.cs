using System.Text;
using TcpKv.Engine;

namespace Smtp;

/// <summary>One client. Commands are lines, a message is copied to its file as it comes, and STARTTLS encrypts the rest.</summary>
internal sealed class SmtpHandler(Spool spool) : AsyncFrameHandler(Framing.Delimited("\r\n"u8))
{
    private const int MaxRecipients = 100;
    private const string Closing = "421 localhost Closing";

    private static readonly byte[] EndOfMessage = [.. "\r\n.\r\n"u8];

    private readonly List<string> _recipients = [];
    private string? _sender;
    private bool _hasGreeted;

    protected override ValueTask OnConnectAsync(Session session) => session.WriteFrameAsync("220 localhost ESMTP"u8);

    protected override async ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session)
    {
        string line = Encoding.UTF8.GetString(frame.Span);
        switch (line.Split(' ')[0].ToUpperInvariant())
        {
            case "STARTTLS" when session.CanStartTls:
                Reply(session, "220 Go ahead");
                await session.StartTlsAsync();

                // Anyone on the path could have changed what was said in plain text.
                _hasGreeted = false;
                Reset();
                break;
            case "DATA" when _recipients.Count > 0:
                await ReceiveMessageAsync(session);
                Reset();
                break;
            case "QUIT":
                Reply(session, "221 Bye");
                session.Close();
                break;
            case var verb:
                Reply(session, Answer(verb, line, session.CanStartTls));
                break;
        }

        // A stopping server waits for a mail that has begun, and closes once it is accepted.
        session.IsInConversation = _sender is not null;
    }

    // Between mails there is nothing to wait for, not even the first command of a client that has just connected.
    protected override ValueTask OnDrainAsync(Session session)
    {
        if (session.IsInConversation || session.CloseReason is not null) return default;

        Reply(session, Closing);
        session.Close();
        return default;
    }

    protected override ValueTask OnFinishAsync(Session session) => session.CloseReason switch
    {
        CloseReason.FrameTooLarge => session.WriteFrameAsync("552 Too long"u8),
        CloseReason.Drain or CloseReason.IdleTimeout or CloseReason.FrameTimeout => session.WriteFrameAsync(Encoding.UTF8.GetBytes(Closing)),
        _ => default,
    };

    private static void Reply(Session session, string text) => session.WriteFrame(Encoding.UTF8.GetBytes(text));

    /// <summary>The address, with its angle brackets, in a line such as <c>RCPT TO:&lt;a@example.org&gt;</c>.</summary>
    private static string? ReadPath(string line, string command)
    {
        if (!line.StartsWith(command, StringComparison.OrdinalIgnoreCase)) return null;

        // It goes into a header of the file, where a bare line break would begin another.
        string rest = line[command.Length..].TrimStart(' ');
        int end = rest.IndexOf('>');
        return rest.StartsWith('<') && end > 0 && !rest.Any(char.IsControl) ? rest[..(end + 1)] : null;
    }

    private string Answer(string verb, string line, bool offersTls)
    {
        switch (verb)
        {
            case "HELO" or "EHLO":
                _hasGreeted = true;
                Reset();
                return verb == "HELO"
                    ? "250 localhost"
                    : $"250-localhost\r\n{(offersTls ? "250-STARTTLS\r\n" : "")}250-PIPELINING\r\n250 8BITMIME";
            case "MAIL" when _hasGreeted && _sender is null:
                _sender = ReadPath(line, "MAIL FROM:");
                return _sender is null ? "501 Say MAIL FROM:<address>" : "250 OK";
            case "RCPT" when _recipients.Count == MaxRecipients:
                return "452 Too many recipients";
            case "RCPT" when _sender is not null:
                if (ReadPath(line, "RCPT TO:") is not { } recipient) return "501 Say RCPT TO:<address>";

                _recipients.Add(recipient);
                return "250 OK";
            case "RSET":
                Reset();
                return "250 OK";
            case "NOOP":
                return "250 OK";
            case "MAIL" or "RCPT" or "DATA":
                return "503 The order is EHLO, MAIL, RCPT, DATA";
            default:
                return "502 Not offered";
        }
    }

    private async Task ReceiveMessageAsync(Session session)
    {
        string envelope = $"Return-Path: {_sender}\r\n" + string.Concat(_recipients.Select(recipient => $"Delivered-To: {recipient}\r\n"));
        string id = await spool.SaveAsync(async file =>
        {
            await file.WriteAsync(Encoding.UTF8.GetBytes(envelope));
            Reply(session, "354 End with a line that is one dot");

            // In an empty message, the line break before the dot is the one that ended DATA.
            await session.CopyUntilAsync(new DotRemover(file), EndOfMessage, spool.MaxMessageBytes, overlap: 2);
            await file.WriteAsync(EndOfMessage.AsMemory(0, 2));
        });
        Reply(session, $"250 Saved as {id}");
    }

    private void Reset()
    {
        _sender = null;
        _recipients.Clear();
    }
}
