using System.ComponentModel;
using System.Security.Cryptography;
using Spectre.Console.Cli;

namespace TcpKv.Cli.Tls;

/// <summary>The TLS flags of every command that connects to a server. Each of them implies <c>--Tls</c>.</summary>
internal class TlsSettings : CommandSettings
{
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
    [Description("The client's certificate: PEM with its chain, beside --TlsKey; or PKCS#12.")]
    public string? TlsCertificate { get; init; }

    [CommandOption("--TlsKey <FILE>")]
    [Description("The PEM key of the client's certificate.")]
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
        if (!UsesTls)
            return null;
        if (TlsCertificate is null && (TlsKey ?? TlsPasswordFile) is not null)
            throw CliException.Usage($"--{(TlsKey is null ? nameof(TlsPasswordFile) : nameof(TlsKey))} needs --TlsCertificate.");
        if (TlsInsecure && TlsCa is not null)
            throw CliException.Usage("--TlsInsecure accepts any certificate, so --TlsCa has no effect. Give one of them.");

        var profile = new TlsProfile
        {
            AuthoritiesPem = Read(nameof(TlsCa), TlsCa, File.ReadAllText),
            ServerName = TlsServerName,
            CertificatePem = TlsKey is null ? null : Read(nameof(TlsCertificate), TlsCertificate, File.ReadAllText),
            KeyPem = Read(nameof(TlsKey), TlsKey, File.ReadAllText),
            Pkcs12 = TlsKey is null ? Read(nameof(TlsCertificate), TlsCertificate, File.ReadAllBytes) : null,
            Password = Read(nameof(TlsPasswordFile), TlsPasswordFile, File.ReadAllText)?.TrimEnd('\r', '\n'),
            Insecure = TlsInsecure,
        };
        Read(nameof(TlsCa), TlsCa, _ => profile.LoadAuthorities());
        string advice = TlsKey is null ? " A PEM certificate needs --TlsKey, and a PKCS#12 file may need --TlsPasswordFile." : "";
        Read(nameof(TlsCertificate), TlsCertificate, _ => profile.LoadIdentity()?.Own, advice);
        return profile;
    }

    private static T? Read<T>(string flag, string? path, Func<string, T?> read, string advice = "")
        where T : class
    {
        try
        {
            return path is null ? null : read(path);
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException or ArgumentException or CryptographicException)
        {
            throw CliException.Usage($"--{flag} {path}: {error.Message.TrimEnd('.')}.{advice}");
        }
    }
}
