using Microsoft.Extensions.Configuration;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Edge;

/// <summary>What <c>TcpServer:Ports:NAME</c> says about the port of that name. Whatever it gives overrides the code.</summary>
internal sealed class PortConfiguration
{
    public const string SectionName = "Ports";

    public string? EndPoint { get; set; }

    public TlsConfiguration? Tls { get; set; }

    public string? TrustedProxies { get; set; }

    public int? MaxConnectionsPerAddress { get; set; }

    public double? IdleTimeoutSeconds { get; set; }

    public double? FrameTimeoutSeconds { get; set; }

    public double? SendTimeoutSeconds { get; set; }

    public double? FinishTimeoutSeconds { get; set; }

    public double? HandshakeTimeoutSeconds { get; set; }

    public int? MaxFrameBytes { get; set; }

    public int? MaxPendingReplies { get; set; }

    public int? MaxPushBytes { get; set; }

    public static PortConfiguration Read(IConfigurationSection port)
    {
        // "Tls": true would otherwise leave the port in plain text.
        IConfigurationSection tls = port.GetSection(nameof(Tls));
        OptionRule.Require(string.IsNullOrEmpty(tls.Value), tls.Path, "a section with settings of its own, not a value");

        // "Ports:Mqtt": "0.0.0.0:1883" is short for its EndPoint.
        var configuration = new PortConfiguration { EndPoint = port.Value };
        if (port.GetChildren().Any()) port.Bind(configuration, binder => binder.ErrorOnUnknownConfiguration = true);
        return configuration;
    }

    /// <exception cref="TcpServerStartException">A value is wrong, or a file that it names can't be used.</exception>
    public (ListenAddress Address, ListenerOptions Options) Override(ListenAddress address, ListenerOptions options)
    {
        try
        {
            ListenerOptions merged = options with
            {
                Tls = Tls?.Override(options.Tls) ?? options.Tls,
                TrustedProxies = TrustedProxies ?? options.TrustedProxies,
                MaxConnectionsPerAddress = MaxConnectionsPerAddress ?? options.MaxConnectionsPerAddress,
                IdleTimeoutSeconds = IdleTimeoutSeconds ?? options.IdleTimeoutSeconds,
                FrameTimeoutSeconds = FrameTimeoutSeconds ?? options.FrameTimeoutSeconds,
                SendTimeoutSeconds = SendTimeoutSeconds ?? options.SendTimeoutSeconds,
                FinishTimeoutSeconds = FinishTimeoutSeconds ?? options.FinishTimeoutSeconds,
                HandshakeTimeoutSeconds = HandshakeTimeoutSeconds ?? options.HandshakeTimeoutSeconds,
                MaxFrameBytes = MaxFrameBytes ?? options.MaxFrameBytes,
                MaxPendingReplies = MaxPendingReplies ?? options.MaxPendingReplies,
                MaxPushBytes = MaxPushBytes ?? options.MaxPushBytes,
            };
            merged.Validate();
            return (string.IsNullOrEmpty(EndPoint) ? address : ListenAddress.Parse(EndPoint), merged);
        }
        catch (Exception error) when (error is ArgumentException or IOException or FormatException)
        {
            string problem = error is FormatException ? $"{nameof(EndPoint)} must be {error.Message}." : error.Message;
            throw new TcpServerStartException($"In the settings {SectionName}:{options.Name}: {problem}", error);
        }
    }
}

/// <summary>The files of one certificate.</summary>
internal class CertificateConfiguration
{
    public string? Certificate { get; set; }

    public string? Key { get; set; }

    public string? PasswordFile { get; set; }

    public TlsCertificate? Load()
    {
        if (NullIfEmpty(Certificate) is { } file) return TlsCertificate.FromFiles(file, NullIfEmpty(Key), NullIfEmpty(PasswordFile));

        OptionRule.Require((NullIfEmpty(Key) ?? NullIfEmpty(PasswordFile)) is null, nameof(Certificate), "given with its Key or PasswordFile");
        return null;
    }

    protected static string? NullIfEmpty(string? text) => string.IsNullOrEmpty(text) ? null : text;
}

/// <summary>The section <c>Tls</c> of a port.</summary>
internal sealed class TlsConfiguration : CertificateConfiguration
{
    public string? ClientCa { get; set; }

    /// <summary>With commas between.</summary>
    public string? ApplicationProtocols { get; set; }

    /// <summary>By a name such as <c>example.org</c>, or <c>*.example.org</c>.</summary>
    public Dictionary<string, CertificateConfiguration> ServerNames { get; } = [];

    public TlsOptions Override(TlsOptions? options)
    {
        options ??= new TlsOptions();
        return options with
        {
            Certificate = Load() ?? options.Certificate,
            SelectCertificate = ServerNames.Count > 0 ? LoadServerNames() : options.SelectCertificate,
            ClientAuthorities = NullIfEmpty(ClientCa) is { } file ? TlsAuthorities.FromFile(file) : options.ClientAuthorities,
            ApplicationProtocols = ApplicationProtocols is null ? options.ApplicationProtocols : Addresses.SplitList(ApplicationProtocols),
        };
    }

    private Func<string, TlsCertificate?> LoadServerNames()
    {
        Dictionary<string, TlsCertificate> byName = ServerNames.ToDictionary(
            entry => entry.Key,
            entry => entry.Value.Load() ?? throw new ArgumentException($"{nameof(ServerNames)}:{entry.Key} must have a Certificate."),
            StringComparer.OrdinalIgnoreCase);
        return name => byName.GetValueOrDefault(name)
            ?? (name.IndexOf('.') is var dot and > 0 ? byName.GetValueOrDefault("*" + name[dot..]) : null);
    }
}
