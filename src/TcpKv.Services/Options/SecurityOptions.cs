using TcpKv.Engine;

namespace TcpKv.Services.Options;

/// <summary>The options that name certificates and tokens, and what their files hold.</summary>
internal sealed class SecurityOptions
{
    private TlsOptions? _tls;

    public string? TlsCertificate { get; set; }

    public string? TlsKey { get; set; }

    public string? TlsPasswordFile { get; set; }

    public string? TlsClientCa { get; set; }

    /// <summary>Null for all of them.</summary>
    public ServicePortName[]? TlsPorts { get; set; }

    public string? HeartbeatTokenFile { get; set; }

    public string? AdminTokenFile { get; set; }

    public BearerToken? HeartbeatToken { get; private set; }

    public BearerToken? AdminToken { get; private set; }

    public TlsOptions? TlsFor(ServicePortName port) => TlsPorts?.Contains(port) ?? true ? _tls : null;

    public bool Authenticates(ServicePortName port) =>
        TlsFor(port)?.ClientAuthorities is not null || (port == ServicePortName.HeartbeatPort && HeartbeatToken is not null);

    /// <exception cref="OptionException">A file can't be used, or an option lacks the one that it needs.</exception>
    public void ReadFiles()
    {
        HeartbeatToken = BearerToken.Read(nameof(HeartbeatTokenFile), HeartbeatTokenFile);
        AdminToken = BearerToken.Read(nameof(AdminTokenFile), AdminTokenFile);
        if (TlsCertificate is null)
        {
            RefuseWhatWouldStayPlain();
            return;
        }
        _tls = new TlsOptions
        {
            Certificate = Load(nameof(TlsCertificate), () => Engine.TlsCertificate.FromFiles(TlsCertificate, TlsKey, TlsPasswordFile)),
            ClientAuthorities = TlsClientCa is null ? null : Load(nameof(TlsClientCa), () => TlsAuthorities.FromFile(TlsClientCa)),
        };
    }

    private static T Load<T>(string option, Func<T> load)
    {
        try
        {
            return load();
        }
        catch (IOException error)
        {
            throw new OptionException($"{option}: {error.Message}");
        }
    }

    private void RefuseWhatWouldStayPlain()
    {
        string? given = TlsKey is not null ? nameof(TlsKey)
            : TlsPasswordFile is not null ? nameof(TlsPasswordFile)
            : TlsClientCa is not null ? nameof(TlsClientCa)
            : TlsPorts is not null ? nameof(TlsPorts)
            : null;
        if (given is not null)
            throw new OptionException($"{given} needs {nameof(TlsCertificate)}: without it, every port would stay in plain text.");
    }
}
