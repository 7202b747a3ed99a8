using System.Collections.Concurrent;
using System.Net;
using Microsoft.Extensions.Logging;

namespace TcpKv.Engine.Edge;

/// <summary>What the engine logs about listening sockets, certificates and handshakes.</summary>
internal sealed partial class EdgeLog(ILogger logger)
{
    private const int MaxDetailLength = 400;

    private readonly ILogger _logger = logger;
    private readonly ConcurrentDictionary<string, bool> _refusedOptions = new();

    /// <summary>Makes a peer's words, such as the names in its certificate, safe for a line of the log.</summary>
    public static string Printable(string text) =>
        string.Concat(text.Take(MaxDetailLength).Select(letter => char.IsControl(letter) || letter is '\u2028' or '\u2029' ? '?' : letter));

    /// <summary>Never throttled: it is a fault of the application, and refusals that any peer can cause must not hide it.</summary>
    public void CallbackThrew(string callback, string client, Exception error) => LogCallbackThrew(callback, Printable(client), error);

    /// <summary>Said once for each option, since every port meets the same refusal.</summary>
    public void TuningRefused(string option, string cause)
    {
        if (_refusedOptions.TryAdd(option, true)) LogTuningRefused(option, cause);
    }

    [LoggerMessage(1, LogLevel.Information, "{Name} listening on {EndPoint}")]
    public partial void Listening(string name, string endPoint);

    [LoggerMessage(100, LogLevel.Information, "{Name} speaks TLS; a client certificate is {ClientCertificate}")]
    public partial void SpeaksTls(string name, string clientCertificate);

    [LoggerMessage(101, LogLevel.Warning, "{Name} goes without {EndPoint}, which this machine lacks: {Cause}")]
    public partial void AddressSkipped(string name, EndPoint endPoint, string cause);

    [LoggerMessage(103, LogLevel.Information, "Renewed from {File}")]
    public partial void Renewed(string file);

    [LoggerMessage(104, LogLevel.Warning, "{Problem} What was loaded before stays in use.")]
    public partial void RenewalFailed(string problem);

    [LoggerMessage(105, LogLevel.Warning, "Clients will refuse the certificate for {Subject}: it is valid only from {NotBefore:u} to {NotAfter:u}")]
    public partial void CertificateOutOfDate(string subject, DateTime notBefore, DateTime notAfter);

    [LoggerMessage(106, LogLevel.Warning, "A handshake on {Name} with {Peer} failed: {Cause} ({Skipped} more since the last such message)")]
    public partial void HandshakeFailed(string name, IPEndPoint? peer, string cause, long skipped);

    [LoggerMessage(107, LogLevel.Warning, "{Problem}")]
    public partial void CertificateWarning(string problem);

    [LoggerMessage(109, LogLevel.Warning,
        "LISTEN_FDNAMES calls a socket '{Name}', but this server's ports are {Ports}. Unless other code accepts on that socket, its clients will wait for ever.")]
    public partial void InheritedSocketUnused(string name, string ports);

    [LoggerMessage(110, LogLevel.Warning, "The sockets of LISTEN_FDS aren't used, since LISTEN_PID isn't set. Set it to the server's process id.")]
    public partial void ListenPidMissing();

    [LoggerMessage(108, LogLevel.Error, "{Callback} threw for {Client}, so the connection is refused")]
    private partial void LogCallbackThrew(string callback, string client, Exception error);

    [LoggerMessage(102, LogLevel.Warning, "This system refuses the socket option {Option}, so its own setting stays: {Cause}")]
    private partial void LogTuningRefused(string option, string cause);
}
