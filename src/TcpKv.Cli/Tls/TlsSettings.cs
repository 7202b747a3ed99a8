using System.ComponentModel;
using Spectre.Console.Cli;
using TcpKv.Engine.Edge.Certificates;

namespace TcpKv.Cli.Tls;

/// <summary>The TLS flags of every command that connects to a server. Each of them implies <c>--Tls</c>.</summary>
internal class TlsSettings : CommandSettings
{
    private TlsProfile? _profile;

    [CommandOption("--Tls")]
    [Description("Speak TLS. Every other --Tls flag implies it.")]
    public bool Tls { get; init; }

    [CommandOption("--TlsCa <FILE>")]
    [Description("Trust the authorities in this PEM file, in place of the system's.")]
    public string? TlsCa { get; init; }

    [CommandOption("--TlsServerName <NAME>")]
    [Description("The name that the server's certificate must have. Default: the host.")]
    public string? TlsServerName { get; init; }

    [CommandOption("--TlsCertificate <FILE>")]
    [Description("The client's certificate: PEM with its chain, or PKCS#12.")]
    public string? TlsCertificate { get; init; }

    [CommandOption("--TlsKey <FILE>")]
    [Description("The PEM key of the client's certificate, unless that file holds it.")]
    public string? TlsKey { get; init; }

    [CommandOption("--TlsPasswordFile <FILE>")]
    [Description("A file with the password of the client's key or PKCS#12 file.")]
    public string? TlsPasswordFile { get; init; }

    [CommandOption("--TlsInsecure")]
    [Description("Accept any certificate, so that anyone on the path can pose as the server.")]
    public bool TlsInsecure { get; init; }

    public bool UsesTls => Tls || TlsInsecure || (TlsCa ?? TlsServerName ?? TlsCertificate ?? TlsKey ?? TlsPasswordFile) is not null;

    /// <summary>Reads the files that the flags name. Null without TLS.</summary>
    /// <exception cref="CliException">A file can't be used, or the flags contradict each other.</exception>
    public TlsProfile? ReadTls()
    {
        if (!UsesTls || _profile is not null)
            return _profile;
        if (TlsCertificate is null && (TlsKey ?? TlsPasswordFile) is not null)
            throw CliException.Usage($"--{(TlsKey is null ? nameof(TlsPasswordFile) : nameof(TlsKey))} needs --TlsCertificate.");
        if (TlsInsecure && TlsCa is not null)
            throw CliException.Usage("--TlsInsecure accepts any certificate, so --TlsCa has no effect. Give one of them.");

        var profile = new TlsProfile
        {
            Authorities = Read(nameof(TlsCa), TlsCa, LoadedFile.Read),
            ServerName = TlsServerName,
            Certificate = Read(nameof(TlsCertificate), TlsCertificate, LoadedFile.Read),
            Key = Read(nameof(TlsKey), TlsKey, LoadedFile.Read),
            Password = Read(nameof(TlsPasswordFile), TlsPasswordFile, LoadedFile.Read),
            Insecure = TlsInsecure,
        };
        Read(nameof(TlsCa), TlsCa, _ => profile.LoadAuthorities(Console.Error.WriteLine));
        Read(nameof(TlsCertificate), TlsCertificate, _ => profile.LoadIdentity(Console.Error.WriteLine));
        return _profile = profile;
    }

    private static T? Read<T>(string flag, string? path, Func<string, T?> read)
        where T : class => path is null ? null : Flag.Parse(flag, () => read(path));
}
